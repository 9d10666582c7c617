"""The core: types, settings, prompts, reply parsing, the store and the loop."""

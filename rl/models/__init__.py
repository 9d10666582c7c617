"""Models whose weights are at hand: sampling, the chat template, LoRA and checkpoints."""

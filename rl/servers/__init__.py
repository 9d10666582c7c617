"""Models behind HTTP: any OpenAI-compatible chat server, and vLLM with live adapters."""

"""Local models and their training: samplers, rewards, losses and LoRA adapters.

It reads prompts, tokens, scores and outcomes, and knows nothing of any language or kind of problem.
"""

"""The operator and its training: samplers, rewards, losses and LoRA adapters.

Importing this package is cheap. Only its modules for local models import torch.
"""

"""A model folder with random weights and a tokenizer made on the spot, so that nothing is downloaded."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, PreTrainedTokenizerFast

from skerry.rl.models import hub

END = "<|endoftext|>"
CHAT = "{% for turn in messages %}{{ turn.role }}: {{ turn.content }}\n{% endfor %}assistant: "


def save_random_model(folder: Path, shape: dict[str, Any]) -> None:
    """Write the model a tensor at a time, since the host may have less memory than the GPU."""
    config = AutoConfig.for_model(**shape, eos_token_id=0, bos_token_id=None, dtype="bfloat16")
    network = hub.empty_network(config)
    config.architectures = [type(network).__name__]
    config.save_pretrained(folder)
    _tokenizer(config.vocab_size).save_pretrained(folder)
    generator, files = torch.Generator().manual_seed(0), {}

    @cache
    def noise(size: int) -> torch.Tensor:
        return torch.randn(size, generator=generator).mul_(0.02).bfloat16()

    for index, (name, weight) in enumerate(network.named_parameters()):
        # Drawing billions of numbers would take minutes, so tensors of one size are rotations of one draw.
        values = torch.ones(weight.numel()) if "norm" in name else noise(weight.numel()).roll(7919 * index)
        files[name] = f"model-{index:05}.safetensors"
        save_file({name: values.bfloat16().view(weight.shape)}, folder / files[name], {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))


def _tokenizer(size: int) -> PreTrainedTokenizerFast:
    """Text is encoded a byte at a time. The other tokens are words that only the model writes."""
    words = [END, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    words += [f"w{index}" for index in range(size - len(words))]
    tokenizer = Tokenizer(models.BPE({word: index for index, word in enumerate(words)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END, pad_token=END, chat_template=CHAT)

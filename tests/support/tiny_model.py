"""Real models of a few thousand random weights, whose words are pieces of arithmetic."""

import re

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen2Tokenizer

WORDS = ["<end>", "?", "\n", " 1\n", " 3\n", " 5\n", " 7\n", " 9\n", " 4", " +", " y", " ]"]

_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
_WINDOW = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 4}
_GRANITE = {"model_type": "granitemoehybrid", "shared_intermediate_size": 48, "mamba_n_heads": 4, "mamba_d_state": 8}
_SCALES = {"embedding_multiplier": 3, "residual_multiplier": 0.5, "attention_multiplier": 0.2, "logits_scaling": 2}
# Each has the kinds of layer that the family's released models have.
FAMILIES = {
    "llama": {"model_type": "llama"},
    "qwen2.5": {"model_type": "qwen2"},
    "qwen3": {"model_type": "qwen3", "head_dim": 16},
    "qwen3-moe": {"model_type": "qwen3_moe", "moe_intermediate_size": 16, **_EXPERTS},
    "qwen3.5": {
        "model_type": "qwen3_5_text",
        "layer_types": ["linear_attention", "full_attention"],
        "head_dim": 32,
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
    },
    "gemma3": {"model_type": "gemma3_text", "head_dim": 16, **_WINDOW},
    "gpt-oss": {"model_type": "gpt_oss", "head_dim": 16, **_WINDOW, **_EXPERTS},
    "granite4": {
        "layer_types": ["attention", "attention"],
        "position_embedding_type": "rope",
        "num_local_experts": 0,
        "tie_word_embeddings": True,
        **_GRANITE,
        **_SCALES,
    },
    "granite4-hybrid": {
        "layer_types": ["mamba", "attention"],
        "mamba_chunk_size": 8,
        **_GRANITE,
        **_SCALES,
        **_EXPERTS,
    },
    "smollm3": {"model_type": "smollm3", "no_rope_layers": [1, 0]},
}


def tiny_config(kind="llama", width=32, **changes):
    """The configuration of one of FAMILIES, or of any other `model_type`."""
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "num_attention_heads": 4, "num_key_value_heads": 2}
    tokens = {"vocab_size": len(WORDS), "eos_token_id": 0, "bos_token_id": 0, "pad_token_id": None}
    family = FAMILIES.get(kind, {"model_type": kind})
    return AutoConfig.for_model(
        **{"num_hidden_layers": 2, "initializer_range": 0.1, **sizes, **tokens, **family, **changes}
    )


def tiny_network(kind="llama", width=32, **changes):
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(tiny_config(kind, width, **changes)).eval()


def word_tokenizer():
    """Any text but WORDS is unknown to it."""
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.Split(Regex("|".join(map(re.escape, WORDS[2:]))), "isolated")
    words.decoder = decoders.Fuse()
    return PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>")


def byte_tokenizer(*special, **options):
    """Its ids are `<end>`, the special tokens, and then one for each byte."""
    pieces = ["<end>", *special, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    names = {"eos_token": "<end>", "unk_token": None, "pad_token": "<end>", "extra_special_tokens": list(special)}
    return Qwen2Tokenizer(vocab=vocabulary, merges=[], **names, **options)


def save_tiny_model(folder, width=32, kind="llama", tokenizer=None, **changes):
    # Whatever the files say, transformers gives this family a tokenizer of bytes.
    tokenizer = tokenizer or (byte_tokenizer() if kind == "qwen2.5" else word_tokenizer())
    tokenizer.save_pretrained(folder)
    tiny_network(kind, width, vocab_size=len(tokenizer), **changes).save_pretrained(folder)
    return str(folder)

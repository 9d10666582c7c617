"""A real Llama of a few thousand random weights, whose words are pieces of arithmetic."""

import re

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

WORDS = ["<end>", "?", "\n", " 1\n", " 3\n", " 5\n", " 7\n", " 9\n", " 4", " +", " y", " ]"]


def tiny_network(kind="llama", width=32):
    torch.manual_seed(0)
    shared = {"vocab_size": len(WORDS), "eos_token_id": 0, "bos_token_id": 0, "initializer_range": 0.1}
    if kind == "gpt2":
        return GPT2LMHeadModel(GPT2Config(n_embd=width, n_layer=2, n_head=4, **shared)).eval()
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "num_attention_heads": 4, "num_key_value_heads": 2}
    return LlamaForCausalLM(LlamaConfig(num_hidden_layers=2, **sizes, **shared)).eval()


def save_tiny_model(folder, width=32):
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.Split(Regex("|".join(map(re.escape, WORDS[2:]))), "isolated")
    words.decoder = decoders.Fuse()
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>").save_pretrained(folder)
    tiny_network(width=width).save_pretrained(folder)
    return str(folder)

"""How much memory a model needs to be sampled and trained, from its configuration alone.

The factors here are fitted to counts of live tensors, which tests/rl/training/test_memory.py repeats.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from transformers.modeling_layers import GradientCheckpointingLayer

from skerry.rl.models import hub
from skerry.rl.models.layers import Layer, has_plain_attention, layers_of

GIB = 2**30
LOGITS_AT_ONCE = 2**25
_NF4_BYTES = 0.5 + 1 / 64 + 4 / (64 * 256)  # Each 64 weights share a scale of 8 bits, and each 256 scales another.
_SCALE_BITS = 0.25  # Other formats spend about this much on scales, for each weight.
_VLLM_BATCH_TOKENS = 8192


@dataclass(frozen=True)
class Shape:
    """The sizes of a model that its memory depends on."""

    parameters: int
    linear_parameters: int  # These are the ones that can be held in 4 bits.
    largest_linear: int
    stored_bits: int | None  # A checkpoint may be quantized already, in this many of its parameters.
    stored_parameters: int
    expanded_on_loading: bool  # Only vLLM keeps such a checkpoint as it is stored.
    adapted_features: int  # A LoRA has this many weights for each unit of its rank.
    layer_features: int  # One token's inputs and outputs, over all the matrices of the widest layer.
    scan_features: int  # A recurrent layer holds several float32 tensors of this size for each token.
    unfused_heads: int  # Without a fused kernel, the sampler holds this many scores for each pair of prompt tokens.
    hidden: int
    vocabulary: int
    cache_features: int  # One token's keys and values in one layer.
    layers: tuple[Layer, ...]
    window: int
    shares_prompt: bool
    max_positions: int


@dataclass(frozen=True)
class Workload:
    """What a run asks of a model. With a `lora_rank` of 0, nothing is trained."""

    dtype: torch.dtype
    quantized: bool
    prompt_tokens: int
    reply_tokens: int
    group_size: int
    lora_rank: int
    micro_batch_tokens: int
    pairs: bool = False  # DPO needs both replies of a pair in one pass.
    vllm_gpus: int | None = None  # None samples in this process, and 0 on another machine.


class Peak(NamedTuple):
    """The most bytes of live tensors in each phase, the weights included. The phases take turns."""

    weights: int
    sampling: int
    training: int


def estimate_peak(shape: Shape, work: Workload) -> Peak:
    """Estimate the memory of a run whose prompts and replies all have their greatest length."""
    weights = _weights(shape, work)
    # A 4-bit matrix is expanded for each product.
    resident = weights + work.quantized * shape.largest_linear * work.dtype.itemsize
    adapter = 4 * work.lora_rank * shape.adapted_features
    if work.vllm_gpus is None:
        sampling = resident + 3 * adapter + _sampling(shape, work)  # Adam's two moments stay on the device.
    else:
        sampling = (_serving(shape, work) + adapter) / work.vllm_gpus if work.vllm_gpus else 0
    training = resident + 4 * adapter + _training(shape, work) if work.lora_rank else 0
    return Peak(int(weights), int(sampling), int(training))


def shape_of(config: Any) -> Shape:
    """Measure the network that a configuration describes, without allocating its weights."""
    network, text = hub.empty_network(config), config.get_text_config()
    head = network.get_output_embeddings()
    linear = [one for one in network.modules() if isinstance(one, torch.nn.Linear) and one is not head]
    heads = getattr(text, "num_attention_heads", 1)
    head_width = getattr(text, "head_dim", None) or head.in_features // heads
    stored = getattr(config, "quantization_config", None) or {}
    experts = sum(one.numel() for name, one in network.named_parameters() if one.ndim == 3 and "expert" in name)
    linear_parameters = sum(one.weight.numel() for one in linear)
    return Shape(
        parameters=network.num_parameters(),
        linear_parameters=linear_parameters,
        largest_linear=max((one.weight.numel() for one in linear), default=0),
        stored_bits=_stored_bits(stored) if stored else None,
        stored_parameters=experts if hub.is_mxfp4(config) else experts + linear_parameters,
        expanded_on_loading=hub.is_mxfp4(config),
        adapted_features=sum(one.in_features + one.out_features for one in linear),
        layer_features=layer_features(network),
        scan_features=_scan_features(text) if Layer.RECURRENT in layers_of(config) else 0,
        unfused_heads=heads if not network._supports_sdpa or getattr(text, "attn_logit_softcapping", None) else 0,
        hidden=head.in_features,
        vocabulary=head.out_features,
        cache_features=2 * (getattr(text, "num_key_value_heads", None) or heads) * head_width,
        layers=tuple(layers_of(config)),
        window=getattr(text, "sliding_window", None) or 0,
        shares_prompt=has_plain_attention(config),
        max_positions=getattr(text, "max_position_embeddings", 4096),
    )


def decoder_layers(network: Any) -> list[torch.nn.Module]:
    """The layers of a language model, which are the units of gradient checkpointing."""
    return [one for one in network.get_decoder().modules() if isinstance(one, GradientCheckpointingLayer)]


def layer_features(network: Any) -> int:
    """The inputs and outputs of the matrices that a token meets in the widest layer. Activations grow with this."""
    chosen = getattr(network.config.get_text_config(), "num_experts_per_tok", None) or 0

    def features(layer: torch.nn.Module) -> int:
        # Experts are stacked in one tensor, and a token meets only the chosen ones.
        matrices = [(name, weight) for name, weight in layer.named_parameters() if "lora_" not in name]
        return sum(sum(one.shape[-2:]) * {2: 1, 3: chosen}.get(one.ndim, 0) for _, one in matrices)

    return max(map(features, decoder_layers(network)), default=0)


def _scan_features(text: Any) -> int:
    """These are for transformers' own scans, of Mamba 2 and of the gated delta rule. Fused kernels need less."""
    mamba = getattr(text, "mamba_n_heads", 0) * getattr(text, "mamba_chunk_size", 0)
    return int(mamba or 2 * getattr(text, "linear_num_value_heads", 0) * getattr(text, "linear_value_head_dim", 0))


def _stored_bits(quantization: dict[str, Any]) -> int:
    groups = (quantization.get("config_groups") or {}).values()  # compressed-tensors lists its widths there
    four = quantization.get("load_in_4bit") or "fp4" in quantization.get("quant_method", "")
    listed = max(((group.get("weights") or {}).get("num_bits", 0) for group in groups), default=0)
    return int(quantization.get("bits") or listed or (4 if four else 8))


def _weights(shape: Shape, work: Workload, *, served: bool = False) -> float:
    size = work.dtype.itemsize
    if shape.stored_bits and (served or not shape.expanded_on_loading):
        return shape.parameters * size - shape.stored_parameters * (size - (shape.stored_bits + _SCALE_BITS) / 8)
    return shape.parameters * size - (work.quantized and not served) * shape.linear_parameters * (size - _NF4_BYTES)


def _cache(shape: Shape, tokens: int, size: int) -> int:
    kept = {Layer.RECURRENT: 0, Layer.SLIDING_WINDOW: min(tokens, shape.window)}
    return size * shape.cache_features * sum(kept.get(layer, tokens) for layer in shape.layers)


def _sampling(shape: Shape, work: Workload) -> float:
    """The peak comes while the prompt is read, or else at the last token, when a layer's cache is copied."""
    size, tokens = work.dtype.itemsize, work.prompt_tokens
    prompt = _cache(shape, tokens, size)
    copied = work.reply_tokens + tokens * (not shape.shares_prompt)
    rows = work.group_size * (_cache(shape, copied, size) + copied * shape.cache_features * size)
    # PEFT's layers add their float32 copies, and a sliding window needs a mask.
    each_token = max(shape.layer_features * (0.8 * size + 1.3), 27 * shape.scan_features)
    each_pair = 2.7 * size * shape.unfused_heads + (1 + size) * (Layer.SLIDING_WINDOW in shape.layers)
    return max(rows + prompt * shape.shares_prompt, prompt + tokens * each_token + tokens**2 * each_pair)


def _serving(shape: Shape, work: Workload) -> float:
    """vLLM queues the replies that its cache cannot hold, so it needs room for only one."""
    size, tokens = work.dtype.itemsize, work.prompt_tokens + work.reply_tokens
    activations = min(tokens, _VLLM_BATCH_TOKENS) * shape.layer_features * size
    return _weights(shape, work, served=True) + _cache(shape, tokens, size) + activations


def _training(shape: Shape, work: Workload) -> float:
    """Each layer's input is kept. The peak adds one layer's activations and their gradients, or a chunk of logits."""
    size, together = work.dtype.itemsize, 1 + work.pairs
    if Layer.RECURRENT in shape.layers:
        tokens = work.prompt_tokens + work.reply_tokens
        kept = together * tokens
    else:
        batch = min(work.micro_batch_tokens, work.group_size * work.reply_tokens)
        kept = tokens = work.prompt_tokens + max(together * work.reply_tokens, batch)
    layer = tokens * (1.7 * shape.layer_features * size + 31 * shape.scan_features)
    logits = min(LOGITS_AT_ONCE, tokens * shape.vocabulary) * (8 + 2 * size)
    return kept * len(shape.layers) * shape.hidden * size + max(layer, logits)

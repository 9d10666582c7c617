"""Counts the bytes of live tensors while the real trainer and sampler run on a network that has shapes but no data."""

import weakref
from unittest import mock

import bitsandbytes
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoModelForCausalLM

from skerry.evolve.config.loading import validate
from skerry.rl.backends.local import decoding
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.learning.batches import Example, Group, Step
from skerry.rl.models import lora
from skerry.rl.models.layers import has_plain_attention


class LiveTensors(TorchDispatchMode):
    """`peak` is the most bytes that tensors on the meta device have held at once."""

    def __init__(self):
        super().__init__()
        self._sizes, self.live, self.peak = {}, 0, 0

    def __torch_dispatch__(self, operation, types, args=(), options=None):
        if operation is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            return 1.0
        result = operation(*args, **options or {})
        self.add(tree_leaves(result))
        return result

    def add(self, tensors):
        for storage in (one.untyped_storage() for one in tensors if torch.is_tensor(one) and one.is_meta):
            if id(storage) not in self._sizes:
                self._sizes[id(storage)] = storage.nbytes()
                self.live += storage.nbytes()
                weakref.finalize(storage, self._free, id(storage))
        self.peak = max(self.peak, self.live)

    def _free(self, key):
        self.live -= self._sizes.pop(key)


def _fused_attention(query, key, value, attn_mask=None, dropout_p=0, is_causal=False, *, scale=None, enable_gqa=False):
    """A GPU's fused kernels hold what the CPU's holds. The meta device would choose the one with a score matrix."""
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.zeros_like(attn_mask, dtype=query.dtype)
    kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    return kernel(query, key, value, is_causal=is_causal, attn_mask=attn_mask, scale=scale)[0]


def _quantize(network, dtype):
    """Put bitsandbytes' layers in, as loading does. Their tensors that are no parameters are returned."""
    scales = []
    for parent in list(network.get_decoder().modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, torch.nn.Linear):
                small = bitsandbytes.nn.Linear4bit(layer.in_features, layer.out_features, False, dtype, device="meta")
                # bitsandbytes keeps a table on the first device that it meets, which must not outlast this.
                with mock.patch.dict(bitsandbytes.functional.name2qmap, clear=True):
                    data, state = bitsandbytes.functional.quantize_4bit(
                        layer.weight.data, compress_statistics=True, quant_type="nf4"
                    )
                small.weight = bitsandbytes.nn.Params4bit(data, False, state, bnb_quantized=True, module=small)
                small.bias = layer.bias
                setattr(parent, name, small)
                scales += [state.absmax, state.state2.absmax]
    network.is_loaded_in_4bit = True
    return scales


def count_peaks(config, work):
    """The peak bytes of sampling a group in this process and of an update, at a Workload's greatest lengths."""
    with torch.device("meta"):
        network = AutoModelForCausalLM.from_config(config, dtype=work.dtype)
    scales = _quantize(network, work.dtype) if work.quantized else []
    with torch.device("meta"):
        model = lora.attach(network, rank=work.lora_rank, seed=0)
    counter = LiveTensors()
    counter.add([*model.parameters(), *model.buffers(), *scales])
    with (
        mock.patch("torch.nn.functional.scaled_dot_product_attention", _fused_attention),
        mock.patch("skerry.rl.backends.local.group_attention.scaled_dot_product_attention", _fused_attention),
        mock.patch("skerry.rl.backends.local.tree_attention.scaled_dot_product_attention", _fused_attention),
        counter,
    ):
        # Adam makes its two moments at its first step, which has no kernel for this device.
        moments = [torch.zeros_like(one) for one in model.parameters() if one.requires_grad for _ in range(2)]
        _sample(model, work)
        sampling, counter.peak = counter.peak, 0
        _train(model, work)
    del moments
    return sampling, counter.peak


def _train(model, work):
    settings = validate({"rl": {"micro_batch_tokens": work.micro_batch_tokens}}).rl
    count = max(1 + work.pairs, min(work.group_size, work.micro_batch_tokens // work.reply_tokens))
    replies = [Example([index] * work.reply_tokens, 1, [-1.0] * work.reply_tokens) for index in range(count)]
    with mock.patch.object(torch.Tensor, "to", lambda tensor, *_, **__: tensor):  # There are no values to keep.
        trainer = TorchTrainer(model, settings, 1.0)
    accumulated = [torch.zeros_like(one) for one in model.parameters() if one.requires_grad]  # of earlier passes
    trainer.begin([Step("dpo" if work.pairs else "grpo", [Group([0] * work.prompt_tokens, replies)])])
    with mock.patch("skerry.rl.backends.local.trainer._gradient_of", lambda _: mock.Mock()):
        trainer.advance()
    del accumulated


@torch.inference_mode()
def _sample(model, work):
    """Read the prompt, give the cache its final length at once, and take the last step."""
    shared = has_plain_attention(model.config)
    steps = (decoding._SharedPromptSteps if shared else decoding._CopiedPromptSteps)(lora.unwrapped(model))

    def ids(*shape):
        return torch.zeros(shape, dtype=torch.long, device="meta")

    with steps.context, mock.patch("skerry.rl.backends.local.group_attention._GROWTH_TOKENS", work.reply_tokens):
        steps.logits(ids(1, work.prompt_tokens))
        steps.keep(ids(work.group_size))
        for layer in [] if shared else steps._cache.layers:
            if getattr(layer, "keys", None) is not None:
                reply = layer.keys.new_empty(*layer.keys.shape[:2], work.reply_tokens, layer.keys.shape[3])
                layer.update(reply, reply)
        steps.logits(ids(work.group_size, 1))
        steps.keep(ids(work.group_size))

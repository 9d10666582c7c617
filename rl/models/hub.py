"""Loading a network from the Hugging Face hub or a folder."""

import gc
import importlib
import logging
import sys
from functools import cache
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, BitsAndBytesConfig
from transformers.utils.quantization_config import Mxfp4Config

from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.system import extras
from skerry.rl.models import pretrained


def load_network(name: str, device: str, dtype: torch.dtype, *, quantized: bool = False, bar: Any = None) -> Any:
    """Load a causal language model onto the device, in evaluation mode. A cached copy is preferred.

    With `quantized`, the linear layers are held in 4 bits (NF4), and compute in `dtype`. `bar` is a kind of tqdm,
    which then shows the download and the loading.
    """
    gc.collect()  # The network of an earlier run in this process lies in a reference cycle.
    # cuDNN's attention takes about a second to plan each new shape, and nearly every group has new ones.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if extras.has_4bit():
        _import_bitsandbytes_offline()
    options = {"dtype": dtype, "device_map": device, **_quantization(name, dtype, quantized)}
    usual = transformers.logging.set_tqdm_hook(bar and (lambda _, args, kwargs: bar(*args, **kwargs)))
    try:
        network = pretrained.load(AutoModelForCausalLM, name, **options, **({"tqdm_class": bar} if bar else {})).eval()
    except SkerryError as error:
        if isinstance(error.__cause__, torch.OutOfMemoryError):
            raise SkerryError(f"{name} does not fit in the GPU's memory. Choose a smaller --model.") from None
        raise
    finally:
        transformers.logging.set_tqdm_hook(usual)
    for layer in network.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            # bitsandbytes would repack the weights at the first sample, into a form that passes on no gradient.
            layer.support_avx512bf16_for_cpu = False
        elif type(layer) is torch.nn.Linear and device == "cpu" and dtype == torch.float32:
            # With a few rows at a time, a CPU multiplies by column-major weights up to twice as fast.
            layer.weight.data = layer.weight.data.T.contiguous().T
    if dtype == torch.float16 and _overflows(network):
        raise InputError(f"{name} overflows in float16. Set sampling.dtype to float32, or choose another --model.")
    return network


def empty_network(config: Any) -> Any:
    """Build the network that a configuration describes, without allocating any weights."""
    try:
        with torch.device("meta"):
            return AutoModelForCausalLM.from_config(config)
    except ValueError:
        raise InputError(f"{config.name_or_path} is not a causal language model. Choose another --model.") from None


def count_parameters(config: Any) -> int:
    """Count the parameters that a configuration implies, without allocating any weights."""
    return int(empty_network(config).num_parameters())


def is_mxfp4(config: Any) -> bool:
    """Whether a checkpoint's experts are stored in MXFP4. They are expanded on loading, as its kernels cannot train."""
    return (getattr(config, "quantization_config", None) or {}).get("quant_method") == "mxfp4"


@cache
def _import_bitsandbytes_offline() -> None:
    """peft imports it for every adapter. On some CPUs it would then ask the hub for a kernel, and warn without one."""
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    kernels = sys.modules.get("kernels")
    sys.modules["kernels"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("bitsandbytes")
    finally:
        del sys.modules["kernels"]
        sys.modules.update({"kernels": kernels} if kernels else {})


def _quantization(name: str, dtype: torch.dtype, quantized: bool) -> dict[str, Any]:
    if quantized:
        nf4 = BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
        )
        return {"quantization_config": nf4}
    return {"quantization_config": Mxfp4Config(dequantize=True)} if is_mxfp4(pretrained.load_config(name)) else {}


@torch.no_grad()
def _overflows(network: Any) -> bool:
    """Some models that were trained in bfloat16, such as Gemma 3, exceed float16's range on any input."""
    return not network(torch.arange(8, device=network.device)[None], use_cache=False).logits.isfinite().all()

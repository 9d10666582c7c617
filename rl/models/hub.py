"""Loading from the Hugging Face hub or a folder, with errors that a user can act on."""

import gc
import importlib
import logging
import sys
from functools import cache
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, GenerationConfig
from transformers.utils.quantization_config import Mxfp4Config

from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.system import extras


def load_tokenizer(name: str) -> Any:
    """Load the tokenizer of a hub model or a folder. A cached copy is preferred, and remote code never runs."""
    return _pretrained(AutoTokenizer, name)


def load_config(name: str) -> Any:
    """Load a model's configuration without fetching its weights."""
    return _pretrained(AutoConfig, name)


def load_generation_config(name: str) -> Any:
    """Load a model's settings for generation. Raises SkerryError for a model that has none."""
    return _pretrained(GenerationConfig, name)


def load_network(name: str, device: str, dtype: torch.dtype, *, quantized: bool = False, bar: Any = None) -> Any:
    """Load a causal language model onto the device, in evaluation mode. A cached copy is preferred.

    With `quantized`, the linear layers are held in 4 bits (NF4), and compute in `dtype`. `bar` is a kind of tqdm,
    which then shows the download and the loading.
    """
    gc.collect()  # The network of an earlier run in this process lies in a reference cycle.
    if extras.has_4bit():
        _import_bitsandbytes_offline()
    options = {"dtype": dtype, "device_map": device, **_quantization(name, dtype, quantized)}
    usual = transformers.logging.set_tqdm_hook(bar and (lambda _, args, kwargs: bar(*args, **kwargs)))
    try:
        network = _pretrained(AutoModelForCausalLM, name, **options, **({"tqdm_class": bar} if bar else {})).eval()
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
    return {"quantization_config": Mxfp4Config(dequantize=True)} if is_mxfp4(load_config(name)) else {}


@torch.no_grad()
def _overflows(network: Any) -> bool:
    """Some models that were trained in bfloat16, such as Gemma 3, exceed float16's range on any input."""
    return not network(torch.arange(8, device=network.device)[None], use_cache=False).logits.isfinite().all()


def _pretrained(kind: Any, name: str, **options: Any) -> Any:
    transformers.logging.set_verbosity_error()
    try:
        return _cached_first(kind, name, options)
    except torch.OutOfMemoryError:
        raise SkerryError(f"{name} does not fit in the GPU's memory. Choose a smaller --model.") from None
    except Exception as error:  # The hub, its HTTP client and each file format have errors of their own.
        raise SkerryError(
            f"Cannot load the model {name}: {str(error).strip().splitlines()[0][:300]}\n"
            "--model takes a Hugging Face name or a folder. For a model on a server, add --api-base URL."
        ) from None


def _cached_first(kind: Any, name: str, options: dict[str, Any]) -> Any:
    """Try the local cache before the hub, so that a resumed run gets the same weights and needs no network."""
    try:
        transformers.logging.disable_progress_bar()
        return kind.from_pretrained(name, local_files_only=True, trust_remote_code=False, **options)
    except (OSError, ValueError, AttributeError, TypeError):
        transformers.logging.enable_progress_bar()
        return kind.from_pretrained(name, trust_remote_code=False, **options)

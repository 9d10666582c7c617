"""What a model's layers are, from its configuration alone. Fast paths depend on this, and never on a model's name."""

from enum import Enum, auto
from typing import Any

from transformers import MODEL_FOR_CAUSAL_LM_MAPPING


class Layer(Enum):
    """How a layer sees earlier tokens, and so what it keeps of them."""

    FULL_ATTENTION = auto()  # It keeps the keys and values of every token.
    SLIDING_WINDOW = auto()  # It keeps those of the last `sliding_window` tokens.
    RECURRENT = auto()  # It keeps a state of fixed size, as Mamba, linear attention and convolutions do.
    OTHER = auto()


# Earlier releases of transformers say "attention" and "mamba" for some families.
_KINDS = {
    "full_attention": Layer.FULL_ATTENTION,
    "attention": Layer.FULL_ATTENTION,
    "sliding_attention": Layer.SLIDING_WINDOW,
    "linear_attention": Layer.RECURRENT,
    "mamba": Layer.RECURRENT,
    "conv": Layer.RECURRENT,
}


def layers_of(config: Any) -> list[Layer]:
    """The kind of each layer of the language model, in order."""
    text = config.get_text_config()
    if names := getattr(text, "layer_types", None) or getattr(text, "layers_block_type", None):
        return [_KINDS.get(name, Layer.OTHER) for name in names]
    if not hasattr(text, "num_attention_heads"):
        kind = Layer.RECURRENT
    else:
        kind = Layer.SLIDING_WINDOW if getattr(text, "sliding_window", None) else Layer.FULL_ATTENTION
    return [kind for _ in range(text.num_hidden_layers)]


def has_plain_attention(config: Any) -> bool:
    """Whether every layer is ordinary causal attention that we may replace, so that replies can share their prompt."""
    text = config.get_text_config()
    architecture: Any = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(text), None)
    return (
        set(layers_of(text)) == {Layer.FULL_ATTENTION}
        and architecture is not None
        and architecture.is_backend_compatible()
        # Attention with further terms, such as sinks or a cap on its scores, is not what torch's kernel computes.
        and architecture._supports_sdpa
        and not getattr(text, "attn_logit_softcapping", None)
    )

"""The defaults that depend on the machine or on the kind of model. All others are in the settings themselves."""

NO_MODEL = "none"
EDITS_TEACHER = "edits"
CPU_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_QWEN = {"model_type": "qwen2", "num_hidden_layers": 28, "max_position_embeddings": 32_768}
# A GPU gets the first of these that fits it. Their shapes are given so that choosing needs no network.
GPU_MODELS = {
    "Qwen/Qwen2.5-Coder-7B-Instruct": _QWEN
    | {"hidden_size": 3584, "intermediate_size": 18_944, "vocab_size": 152_064}
    | {"num_attention_heads": 28, "num_key_value_heads": 4},
    "Qwen/Qwen2.5-Coder-1.5B-Instruct": _QWEN
    | {"hidden_size": 1536, "intermediate_size": 8960, "vocab_size": 151_936, "tie_word_embeddings": True}
    | {"num_attention_heads": 12, "num_key_value_heads": 2},
}
# A GPU holds more than live tensors: a context for each process, and gaps between the allocator's blocks.
CUDA_CONTEXT_GIB, ALLOCATOR_MARGIN = 0.5, 1.05

MAX_WORKERS = 16
EXPLAIN_EVALUATIONS = 200
MAX_CONTEXT_TOKENS = 32_768
MIN_PROMPT_TOKENS = 4096  # A window that is shortened to fit a GPU keeps this much room for the prompt.
CPU_CONCURRENCY, GPU_CONCURRENCY, SERVER_CONCURRENCY = 1, 2, 8
LOCAL_GROUP_SIZE, LOCAL_TEMPERATURE = 8, 1.0
CPU_GROUPS_PER_UPDATE, GPU_GROUPS_PER_UPDATE, DPO_GROUPS_PER_UPDATE = 1, 8, 16
# A group that teaches nothing makes no update, so a run plans for twice the 64 that it should make.
PLANNED_UPDATES = 128

# A local model's reply may be twice as long as the editable code, and this much longer for its reasoning.
REASONING_TOKENS, TINY_MODEL_REASONING_TOKENS = 4096, 256
THINKING_REPLY_TOKENS = 16_384  # A model that thinks before it answers may write this much.

SHORT_REPLY_TOKENS, TINKER_TOKENS_A_SECOND = 400, 50  # A projection assumes these of a reply.

DEFAULT_COST_CAP = 10.0
# A cap holds only if replies have an end, so they get this room. It doubles whenever a reply fills it.
HOSTED_REPLY_TOKENS, MAX_HOSTED_REPLY_TOKENS = 32_000, 128_000


def cost_cap(setting: float | str | None) -> float | None:
    """The dollars that a value of `stop.cost` allows, as given or as stored. None is no cap."""
    cap = float(setting or DEFAULT_COST_CAP)
    return None if cap == float("inf") else cap

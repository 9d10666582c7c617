"""The defaults that depend on the machine or on the kind of model. All others are in the settings themselves."""

NO_MODEL = "none"
CPU_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPU_MODEL = "Qwen/Qwen2.5-Coder-7B-Instruct"

MAX_WORKERS = 16
EXPLAIN_EVALUATIONS = 200
MAX_CONTEXT_TOKENS = 32_768
CPU_CONCURRENCY, GPU_CONCURRENCY, SERVER_CONCURRENCY = 1, 2, 8
LOCAL_GROUP_SIZE, LOCAL_TEMPERATURE = 8, 1.0
CPU_GROUPS_PER_UPDATE, GPU_GROUPS_PER_UPDATE, DPO_GROUPS_PER_UPDATE = 1, 8, 16

# A local model's reply may be twice as long as the editable code, and this much longer for its reasoning.
REASONING_TOKENS, TINY_MODEL_REASONING_TOKENS = 4096, 256

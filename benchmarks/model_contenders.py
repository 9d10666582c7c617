"""The contenders of model.py. Each imports what it needs, since TRL is optional.

All do the same work: every reply has its full length, and every group is drawn from a new adapter.
"""

import asyncio
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback

RANK, LEARNING_RATE = 16, 4e-5
_TRL_TOKENS_AT_ONCE = 2560  # A whole long group in one pass would take some 20 GB.
_TASK = "Here is a part of a Python module. Write a faster version of it.\n"

Figures = dict[str, float]


class Workload(NamedTuple):
    prompt: list[int]
    count: int
    tokens: int
    groups: int

    def options(self, seed: int) -> dict[str, Any]:
        endless = {"is_finished": lambda _: False}
        return {"count": self.count, "max_tokens": self.tokens, "temperature": 1.0, "seed": seed, **endless}


_WARM_UP = Workload([1] * 16, 4, 2, 1)


def prompt_of(model: str, tokens: int) -> list[int]:
    """Real code, since the error of 8 bits depends on the text."""
    source = Path(json.decoder.__file__).read_text(encoding="utf-8")
    return AutoTokenizer.from_pretrained(model).encode(_TASK + source)[:tokens]


def medians(groups: list[Figures]) -> Figures:
    return {name: median(figures[name] for figures in groups) for name in groups[0]}


@torch.no_grad()
def nudge(model: Any) -> None:
    """Change the adapter by about as much as an update does, where only sampling is timed."""
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter += LEARNING_RATE * torch.randn_like(parameter)


def skerry(
    name: str, workloads: list[Workload], _: Path, dtype: str, int8: bool = True, trains: bool = True
) -> Iterator[Figures]:
    from skerry.evolve.config.rl_settings import RLSettings
    from skerry.rl.backends.local.policy import Sampler
    from skerry.rl.backends.local.trainer import TorchTrainer
    from skerry.rl.learning.batches import Example, Group, Step
    from skerry.rl.models import hub, lora

    model = lora.attach(hub.load_network(name, "cpu", getattr(torch, dtype)), rank=RANK, seed=0)
    sampler, trainer = (
        Sampler(model, int8=int8),
        TorchTrainer(model, RLSettings(learning_rate=LEARNING_RATE, kl=0), 1.0),
    )

    def group(work: Workload, seed: int) -> Figures:
        nudge(model)
        began = time.perf_counter()
        sampler.note_update()
        replies = sampler.sample(work.prompt, **work.options(seed))
        figures = {"sampling": time.perf_counter() - began}
        if trains:
            examples = [Example(reply.ids, (-1) ** index, reply.logprobs) for index, reply in enumerate(replies)]
            stats = trainer.train([Step("grpo", [Group(work.prompt, examples)])])
            step = time.perf_counter() - began
            figures |= {"step": step, "update": step - figures["sampling"]}
            figures |= {"mismatch": stats["mismatch"], "largest": stats["largest_mismatch"]}
        return figures

    group(_WARM_UP, 0)
    for work in workloads:
        trainer.restore(None)  # A first update also watches the KL, whichever workloads came before.
        yield medians([group(work, seed) for seed in range(work.groups)])


def vllm(name: str, workloads: list[Workload], folder: Path, dtype: str, python: str) -> list[Figures]:
    from skerry.evolve.config.model_settings import Api
    from skerry.evolve.models.http.endpoint import Endpoint
    from skerry.rl.backends.vllm.process import VllmProcess
    from skerry.rl.models import hub, lora

    model = lora.attach(hub.load_network(name, "cpu", torch.float32), rank=RANK, seed=0)
    longest = max(len(work.prompt) + work.tokens for work in [_WARM_UP, *workloads])
    command = [python, "-m", "vllm.entrypoints.openai.api_server", "--model", name, "--dtype", dtype, "--enable-lora"]
    command += ["--max-model-len", str(longest), "--generation-config", "vllm"]
    # By default it keeps one core for its front end, which is half of a small machine.
    environment = {"VLLM_CPU_KVCACHE_SPACE": "2", "VLLM_CPU_NUM_OF_RESERVED_CPU": "0"}
    process = VllmProcess(command, environment, folder / "vllm.log", 900, print, lambda *_: None)

    async def group(endpoint: Endpoint, work: Workload) -> Figures:
        nudge(model)
        (adapter := folder / f"adapter-{time.monotonic_ns()}").mkdir()
        lora.save(model, adapter)
        began = time.perf_counter()
        await endpoint.text("/load_lora_adapter", {"lora_name": adapter.name, "lora_path": str(adapter)})
        request = {"model": adapter.name, "prompt": work.prompt, "n": work.count, "max_tokens": work.tokens}
        answer = await endpoint.json("/completions", request | {"ignore_eos": True, "logprobs": 0})
        assert answer["usage"]["completion_tokens"] == work.count * work.tokens
        return {"sampling": time.perf_counter() - began}

    async def measure() -> list[Figures]:
        endpoint = Endpoint(process.url, Api(), key=process.key)
        try:
            await process.ensure_running()
            await group(endpoint, _WARM_UP)
            return [medians([await group(endpoint, work) for _ in range(work.groups)]) for work in workloads]
        finally:
            await endpoint.close()
            process.close()

    return asyncio.run(measure())


class StepTimer(TrainerCallback):
    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.began = time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds = time.perf_counter() - self.began


def trl(
    name: str, workloads: list[Workload], folder: Path, device: str = "cpu", dtype: torch.dtype | str = "float32"
) -> Iterator[Figures]:
    """One step for each workload, since it is long. On a CPU, gradient checkpointing would slow it, and is off."""
    from datasets import Dataset
    from peft import LoraConfig
    from trl import GRPOConfig, GRPOTrainer

    tokenizer, dtype = AutoTokenizer.from_pretrained(name), getattr(torch, dtype) if isinstance(dtype, str) else dtype
    for work in workloads:

        def reward(completion_ids: list[list[int]], work: Workload = work, **_: Any) -> list[float]:
            assert list(map(len, completion_ids)) == [work.tokens] * work.count
            return [index % 2 for index in range(work.count)]

        text, timer = tokenizer.decode(work.prompt), StepTimer()
        assert len(tokenizer.encode(text)) == len(work.prompt)
        most = max(1, _TRL_TOKENS_AT_ONCE // (len(work.prompt) + work.tokens))
        at_once = max(size for size in range(1, most + 1) if work.count % size == 0)
        settings = GRPOConfig(
            str(folder),
            num_generations=work.count,
            per_device_train_batch_size=at_once,
            gradient_accumulation_steps=work.count // at_once,
            max_completion_length=work.tokens,
            generation_kwargs={"min_new_tokens": work.tokens},
            learning_rate=LEARNING_RATE,
            beta=0,
            max_steps=1,
            use_cpu=device == "cpu",
            bf16=dtype == torch.bfloat16,
            gradient_checkpointing=device != "cpu",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        GRPOTrainer(
            AutoModelForCausalLM.from_pretrained(name, dtype=dtype),
            reward,
            settings,
            Dataset.from_dict({"prompt": [text]}),
            processing_class=tokenizer,
            peft_config=LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear", task_type="CAUSAL_LM"),
            callbacks=[timer],
        ).train()
        yield {"step": timer.seconds}


if __name__ == "__main__":
    job, scratch = json.loads(sys.argv[1]), Path(sys.argv[2])
    contender = {one.__name__: one for one in (skerry, vllm, trl)}[job["function"]]
    sizes = [Workload(prompt_of(job["model"], length), *rest) for length, *rest in job["workloads"]]
    (scratch / "figures.json").write_text(json.dumps(list(contender(job["model"], sizes, scratch, **job["options"]))))

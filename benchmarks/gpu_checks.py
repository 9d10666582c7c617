"""The checks of gpu.py. Each returns its figures, raises Skipped with a reason, or fails by raising anything else."""

import asyncio
import gc
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from random import Random, random
from statistics import fmean
from typing import Any

import model_contenders
import torch
from random_model import save_random_model
from transformers import AutoConfig

import skerry
from skerry.evaluators.pools.local import LocalPool
from skerry.evolve.config.defaults import GPU_MODELS
from skerry.evolve.config.loading import validate
from skerry.evolve.store.reader import reading
from skerry.evolve.system import extras
from skerry.rl.backends.local.decoding import sample_group
from skerry.rl.backends.local.packing import score_replies
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.learning.batches import Example, Group, Step
from skerry.rl.models import hardware, hub, lora, pretrained
from skerry.rl.models.memory import GIB, Workload, estimate_peak, shape_of

SHAPES = {
    "tiny": {"model_type": "qwen2", "num_hidden_layers": 2, "hidden_size": 128, "intermediate_size": 256}
    | {"num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": 512},
    "1.5B": GPU_MODELS["Qwen/Qwen2.5-Coder-1.5B-Instruct"],
    "7B": GPU_MODELS["Qwen/Qwen2.5-Coder-7B-Instruct"],
    "8B": {"model_type": "qwen3", "num_hidden_layers": 36, "hidden_size": 4096, "intermediate_size": 12_288}
    | {"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 151_936, "max_position_embeddings": 40_960},
}
MAX_MISMATCH = 0.1  # This is in nats a token. Other random weights would differ by about 0.9.
MAX_SHARE_OF_ESTIMATE = 1.15
LEARNING = {"learning_rate": 1e-4}
CANDIDATE = """
def total(device):
    import torch

    ones = torch.ones(256, 256, device=device)
    return (ones @ ones).sum().item()
"""


class Skipped(Exception):
    """The check cannot run on this machine, for the reason given."""


@dataclass(frozen=True)
class Size:
    """A model of SHAPES, and the lengths of a group in tokens."""

    model: str
    prompt: int
    reply: int
    replies: int = 8
    quantized: bool = False

    def __str__(self) -> str:
        model = f"{self.model} in 4 bits" if self.quantized else self.model
        return f"{model}, {self.replies} x {self.reply} tokens after {self.prompt}"


@dataclass(frozen=True)
class Bench:
    """The device under test, and a folder that the checks share."""

    folder: Path
    device: str

    @property
    def usual(self) -> Size:
        return Size("tiny", 32, 16, 4) if self.device == "cpu" else Size("1.5B", 1024, 128)

    @property
    def largest(self) -> Size:
        """What the manual says that a card of this size can train."""
        if not (card := hardware.find_card(self.device)):
            return Size("tiny", 256, 256, 1)
        if card.memory > 70 * GIB:
            return Size("8B", 16_384, 16_384, 1)
        return Size("7B", 8192, 4096, 1) if card.memory > 21 * GIB else Size("7B", 4096, 4096, 1, quantized=True)

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32 if self.device == "cpu" else hardware.choose_dtype("auto", self.device)

    def model(self, size: Size) -> str:
        """The model's folder, which the first check to need it writes."""
        if not (folder := self.folder / size.model).exists():
            needed = 2 * hub.count_parameters(AutoConfig.for_model(**SHAPES[size.model]))
            if shutil.disk_usage(self.folder).free < 1.1 * needed:
                raise Skipped(f"{self.folder.parent} lacks {needed / GIB:.0f} GiB for the weights. Set TMPDIR.")
            save_random_model(draft := folder.with_name(f"{size.model}.draft"), SHAPES[size.model])
            draft.rename(folder)
        return str(folder)

    def load(self, size: Size) -> Any:
        if size.quantized and not extras.has_4bit():
            raise Skipped("bitsandbytes is not installed")
        network = hub.load_network(self.model(size), self.device, self.dtype, quantized=size.quantized)
        return lora.attach(network, rank=validate({}).rl.lora_rank, seed=0)

    def measure(self, work: Callable[[], Any]) -> tuple[Any, float, int | None]:
        """The work's result, its seconds, and on a GPU its peak of live tensors in bytes."""
        if on_gpu := self.device != "cpu":
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
        began, result = time.perf_counter(), work()
        if on_gpu:
            torch.cuda.synchronize()
        return result, time.perf_counter() - began, torch.cuda.max_memory_allocated() if on_gpu else None

    def against_estimate(self, peak: int | None, size: Size, phase: str) -> str:
        rl = validate({}).rl
        work = Workload(
            self.dtype, size.quantized, size.prompt, size.reply, size.replies, rl.lora_rank, rl.micro_batch_tokens
        )
        estimate = getattr(estimate_peak(shape_of(pretrained.load_config(self.model(size))), work), phase)
        figures = f"{describe_peak(peak)} against an estimate of {estimate / GIB:.3g} GiB"
        require((peak or 0) <= MAX_SHARE_OF_ESTIMATE * estimate, f"{phase} of {size} ran, but with {figures}")
        return figures


def describe_peak(peak: int | None) -> str:
    return "an unmeasured peak" if peak is None else f"a peak of {peak / GIB:.3g} GiB"


def require(condition: bool, failure: str) -> None:
    if not condition:
        raise AssertionError(failure)


def random_tokens(count: int, seed: int = 0) -> list[int]:
    return Random(seed).choices(range(1, 257), k=count)


@torch.no_grad()
def logprobs_of(model: Any, prompt: Sequence[int], replies: Sequence[Sequence[int]]) -> list[list[float]]:
    return [score_replies(model, prompt, [reply]).logprobs[0].tolist() for reply in replies]


def sample(model: Any, size: Size) -> Any:
    options = {"count": size.replies, "max_tokens": size.reply, "temperature": 1, "seed": 0}
    return sample_group(model, random_tokens(size.prompt), is_finished=lambda _: False, **options)


def sampling_of(bench: Bench, model: Any, size: Size) -> str:
    sample(model, replace(size, prompt=8, reply=2))  # The first kernels are slow to load.
    replies, seconds, peak = bench.measure(lambda: sample(model, size))
    expected = logprobs_of(model, random_tokens(size.prompt), [replies[-1].ids])[0]
    mismatch = fmean(abs(ours - theirs) for ours, theirs in zip(replies[-1].logprobs, expected, strict=True))
    require(mismatch < MAX_MISMATCH, f"the sampler and the trainer differ by {mismatch:.3g} nats a token")
    return (
        f"sampled {size} at {size.replies * size.reply / seconds:,.0f} tokens/s, {mismatch:.1g} nats from the trainer, "
        f"with {bench.against_estimate(peak, size, 'sampling')}"
    )


def update_of(bench: Bench, model: Any, size: Size) -> str:
    prompt, replies = random_tokens(size.prompt), [random_tokens(size.reply, 1 + seed) for seed in range(size.replies)]
    before = logprobs_of(model, prompt, replies)
    examples = [Example(reply, (-1) ** index, before[index]) for index, reply in enumerate(replies)]
    trainer = TorchTrainer(model, validate({"rl": LEARNING}).rl, 1)
    stats, seconds, peak = bench.measure(lambda: trainer.train([Step("grpo", [Group(prompt, examples)])]))
    require("skipped" not in stats, f"a reply of {size} did not fit in memory")
    after = logprobs_of(model, prompt, replies)
    gain = sum(one.weight * (fmean(new) - fmean(old)) for one, new, old in zip(examples, after, before, strict=True))
    require(gain > 0, f"the update moved the replies by {gain:.3g} nats in the direction of their advantages: {stats}")
    return (
        f"trained on {size} at {(size.prompt + size.replies * size.reply) / seconds:,.0f} tokens/s, "
        f"with {bench.against_estimate(peak, size, 'training')}"
    )


def check_sampling(bench: Bench) -> str:
    return sampling_of(bench, bench.load(bench.usual), bench.usual)


def check_update(bench: Bench) -> str:
    return update_of(bench, bench.load(bench.usual), bench.usual)


def check_four_bits(bench: Bench) -> str:
    model = bench.load(size := replace(bench.usual, quantized=True))
    return f"{sampling_of(bench, model, size)}; {update_of(bench, model, size)}"


def check_largest(bench: Bench) -> str:
    """Sampling a whole reply of this length would take minutes, so only the update has one."""
    model = bench.load(size := bench.largest)
    return f"{update_of(bench, model, size)}; {sampling_of(bench, model, replace(size, reply=32, replies=8))}"


def check_trl(bench: Bench) -> str:
    """Each takes two steps of sampling and training, and the second counts."""
    if not find_spec("trl"):
        raise Skipped("TRL is not installed")
    size = replace(bench.usual, prompt=bench.usual.prompt // 4, reply=bench.usual.reply // 2)
    name = bench.model(size)
    work = model_contenders.Workload(model_contenders.prompt_of(name, size.prompt), size.replies, size.reply, 1)

    def ours() -> float:
        model = bench.load(size)
        trainer = TorchTrainer(model, validate({"rl": LEARNING | {"kl": 0}}).rl, 1)  # TRL has no KL term either.

        def step() -> None:
            replies = sample_group(model, work.prompt, **work.options(0))
            examples = [Example(reply.ids, (-1) ** index, reply.logprobs) for index, reply in enumerate(replies)]
            trainer.train([Step("grpo", [Group(work.prompt, examples)])])

        step()
        return bench.measure(step)[1]

    def theirs() -> float:
        return next(model_contenders.trl(name, [work], bench.folder / "trl", bench.device, bench.dtype))["step"]

    figures = {}
    for label, contender in [("Skerry", ours), ("TRL", theirs), ("TRL", theirs)]:
        gc.collect()
        seconds, _, peak = bench.measure(contender)
        figures[label] = f"{label} {size.replies * size.reply / seconds:,.0f} tokens/s with {describe_peak(peak)}"
    return f"a whole step on {size}: {', '.join(figures.values())}"


def check_sandbox(bench: Bench) -> str:
    device = bench.device

    async def evaluate(*, gpu: bool) -> Any:
        settings = validate({"sandbox": {"gpu": gpu}, "limits": {"seconds": 300, "memory_mb": 8192}, "workers": 1})
        async with LocalPool(skerry.Problem(CANDIDATE, lambda program: program.total(device)), settings) as pool:
            return await pool.evaluate(CANDIDATE), [name for name, active in pool.protections.items() if active]

    granted, protections = asyncio.run(evaluate(gpu=True))
    require(granted.score == 256**3, f"with sandbox.gpu, the candidate gave {granted}")
    if device != "cpu" and "landlock" in protections:
        require(asyncio.run(evaluate(gpu=False))[0].score is None, "a candidate used the GPU without sandbox.gpu")
    return f"a candidate multiplied matrices on {device} under {', '.join(protections) or 'no protection'}"


def arbitrary_reward(*_: object) -> float:
    """Random weights write no program, and a group whose rewards are equal would not be trained on."""
    return random()


def check_vllm(bench: Bench) -> str:
    """A whole run. On a GPU the server sleeps and wakes for the test adapter and for each update."""
    if not (find_spec("vllm") or shutil.which("vllm")):
        raise Skipped("vLLM is not installed")
    size, out = bench.usual, bench.folder / "vllm"
    sampling = {"group_size": size.replies, "max_tokens": size.reply, "context_tokens": 4096}
    skerry.run(
        skerry.Problem("def value():\n    return 0\n", lambda program: program.value()),
        out,
        model=bench.model(size),
        preset="none",
        samples=4 * size.replies,
        concurrency=1,
        workers=1,
        sampling=sampling | {"device": bench.device, "dtype": str(bench.dtype).removeprefix("torch.")},
        vllm={"enabled": True, "arguments": ["--enforce-eager"]},  # Compiling would take minutes.
        rl=LEARNING | {"reward": arbitrary_reward, "groups_per_update": 1},
        edits={"constants": 0, "expression": 0},
    )
    with reading(out) as run:
        updates, traces = [update.stats for update in run.updates()], list(run.traces())
        (usage,) = run.usage().values()
    require(len(updates) > 1 and traces[-1]["policy_version"] > 0, "no reply was sampled from an updated adapter")
    mismatch = max(update["mismatch"] for update in updates)
    require(mismatch < MAX_MISMATCH, f"vLLM and the trainer differ by {mismatch:.3g} nats a token")
    rate = usage.output_tokens / usage.seconds
    return (
        f"{size.model} sampled at {rate:,.0f} tokens/s in eager mode, {mismatch:.1g} nats from the trainer; "
        f"an update took {updates[-1]['seconds']:.1f} s{'' if bench.device == 'cpu' else ', sleep and wake included'}"
    )


# Each has its limit in seconds. The quick ones come first, since the limits add up to more than the whole time.
CHECKS = {
    "sandbox": (check_sandbox, 60),
    "sampling": (check_sampling, 90),
    "update": (check_update, 60),
    "4-bit": (check_four_bits, 75),
    "vllm": (check_vllm, 210),
    "trl": (check_trl, 90),
    "largest": (check_largest, 240),
}

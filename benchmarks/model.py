"""Sampling and GRPO steps of the default CPU model, against vLLM's CPU build and TRL.

Each contender runs in a process of its own, one after the other, with a new adapter for every group.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch

from skerry.evolve.config.defaults import CPU_MODEL
from skerry.rl.models.hardware import choose_dtype

ROOT = Path(__file__).resolve().parent.parent
# The tokens of the prompt, the replies, the tokens of each, and the groups whose median time counts.
WORKLOADS = {"short": (128, 32, 28, 3), "long": (1000, 8, 256, 1)}


class Contender(NamedTuple):
    function: str  # This names a function of model_contenders.py.
    label: str
    options: dict[str, object]


def contenders(vllm_python: Path) -> dict[str, Contender]:
    own = str(choose_dtype("auto", "cpu")).removeprefix("torch.")
    exact = {"dtype": "float32", "int8": False, "trains": False}
    return {
        "skerry": Contender("skerry", "Skerry, float32 weights", {"dtype": "float32"}),
        "skerry-auto": Contender("skerry", f"Skerry, {own} weights", {"dtype": own}),
        "exact": Contender("skerry", "Skerry, sampling.int8 = false", exact),
        "vllm": Contender("vllm", f"vLLM on the CPU, {own}", {"dtype": own, "python": str(vllm_python)}),
        "trl": Contender("trl", "TRL's GRPOTrainer, float32", {"dtype": "float32"}),
        "trl-auto": Contender("trl", f"TRL's GRPOTrainer, {own}", {"dtype": own}),
    }


def why_not(name: str, contender: Contender) -> str:
    if name.endswith("-auto") and contender.options["dtype"] == "float32":
        return "this processor gets float32 anyway"
    if name == "vllm" and not Path(str(contender.options["python"])).exists():
        return "`make test-vllm` builds its environment"
    return "`pip install trl` adds it" if contender.function == "trl" and not find_spec("trl") else ""


def measure(contender: Contender, workloads: list[tuple[int, ...]]) -> list[dict[str, float]]:
    """The contender's figures for each workload."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        job = {"function": contender.function, "model": CPU_MODEL, "workloads": workloads, "options": contender.options}
        command = [sys.executable, str(ROOT / "benchmarks/model_contenders.py"), json.dumps(job), folder]
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        return json.loads(Path(folder, "figures.json").read_text())


def describe(figures: dict[str, float], tokens: int) -> str:
    parts = [f"{tokens / figures['sampling']:6.1f} tokens/s"] if "sampling" in figures else []
    if "update" in figures:
        parts.append(f"an update in {figures['update']:.1f} s")
    if "step" in figures:
        parts.append(f"a step in {figures['step']:.1f} s")
    if "mismatch" in figures:
        parts.append(f"log-probabilities off by {figures['mismatch']:.4f} a token, {figures['largest']:.2f} at most")
    return ", ".join(parts)


def report(workload: tuple[int, ...], results: dict[str, dict[str, float]], labels: dict[str, str]) -> None:
    prompt, count, reply, _ = workload
    print(f"\n{count} replies of {reply} tokens after a prompt of {prompt:,}")
    for name, figures in results.items():
        print(f"  {labels[name]:32} {describe(figures, count * reply)}")
    for ours, theirs, what in [
        ("skerry", "vllm", "sampling"),
        ("skerry", "trl", "step"),
        ("skerry-auto", "trl-auto", "step"),
    ]:
        if ours in results and theirs in results:
            ratio = results[theirs][what] / results[ours][what]
            print(f"  {what.capitalize()}: {labels[ours]} is {ratio:.2f} times as fast as {labels[theirs]}")


def main() -> None:
    names = list(contenders(Path()))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=[name for name in names if name != "exact"])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--size", nargs=4, type=int, metavar=("PROMPT", "REPLIES", "TOKENS", "GROUPS"))
    parser.add_argument("--vllm-python", type=Path, default=ROOT / ".venv-vllm/bin/python")
    arguments = parser.parse_args()
    workloads = [tuple(arguments.size)] if arguments.size else [WORKLOADS[name] for name in arguments.workloads]
    known, results = contenders(arguments.vllm_python), {}
    print(f"{CPU_MODEL} with a LoRA of rank 16, on {torch.get_num_threads()} threads", flush=True)
    for name in arguments.only:
        reason = why_not(name, known[name])
        print(f"Skipping {name}: {reason}." if reason else f"Measuring {known[name].label}.", flush=True)
        if not reason:
            results[name] = measure(known[name], workloads)
    labels = {name: contender.label for name, contender in known.items()}
    for index, workload in enumerate(workloads):
        report(workload, {name: figures[index] for name, figures in results.items()}, labels)


if __name__ == "__main__":
    main()

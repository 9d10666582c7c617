"""Checks sampling, training, vLLM and the sandbox on this machine's first GPU, with no download.

Each check has a process and a time limit of its own, so that a crash or a hang in one leaves the others to run.
With --wheels, it runs from a plain copy of the repository, on a machine that has torch but not Skerry.
"""

import argparse
import faulthandler
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from plain_copy import run_again_with_wheels

if __name__ == "__main__":
    run_again_with_wheels()  # This comes before the imports that the wheels provide.

os.environ["HF_HUB_OFFLINE"] = "1"  # The hub's client reads this when it is imported.
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]

import torch
import transformers
from gpu_checks import CHECKS, Bench, Skipped

from skerry.evolve.system import extras
from skerry.rl.models import hardware

TOTAL_SECONDS = 450  # This leaves time to import and to clean up within 8 minutes.
Check = Callable[[Bench], str]


def run_check(check: Check, bench: Bench, seconds: float) -> tuple[str, str]:
    """Whether the check passed, failed or was skipped, with its figures, its cause or its reason."""
    if seconds < 1:
        return "failed", "the earlier checks left it no time"
    # A process that is forked cannot use CUDA, and one that is spawned takes seconds to import.
    context = multiprocessing.get_context("fork" if bench.device == "cpu" else "spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(check, bench, seconds, theirs))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(seconds) else ("failed", f"it did not end within {seconds:.0f} s")
    except EOFError:
        process.join(5)
        return "failed", f"its process ended with status {process.exitcode}"
    finally:
        process.kill()  # Servers, trainers and sandboxes end with the process that started them.
        process.join()


def _report(check: Check, bench: Bench, seconds: float, parent: Connection) -> None:
    faulthandler.enable(sys.__stderr__)
    faulthandler.dump_traceback_later(0.98 * seconds, file=sys.__stderr__)
    transformers.logging.disable_progress_bar()
    try:
        result = "passed", check(bench)
    except Skipped as reason:
        result = "skipped", str(reason)
    except Exception as error:
        traceback.print_exc()
        result = "failed", f"{type(error).__name__}: {error}"
    parent.send(result)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"run only these, of: {', '.join(CHECKS)}")
    parser.add_argument("--cpu", action="store_true", help="run the same checks at tiny sizes on the CPU")
    parser.add_argument("--patience", type=float, default=1, help="multiply every time limit by this")
    parser.add_argument("--wheels", metavar="DIR", help="take the packages that this machine lacks from here")
    options = parser.parse_args()
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"there is no check named {', '.join(unknown)}")
    if not options.cpu and hardware.choose_device("auto") != "cuda":
        print(
            hardware.why_no_gpu() or f"torch {torch.__version__} finds no GPU.",
            "With --cpu, the same checks run at tiny sizes on the CPU.",
        )
        return 1
    if options.cpu and extras.has_4bit():
        import_module("bitsandbytes")  # Each forked check would otherwise take seconds to import it for PEFT.
    name = "the CPU" if options.cpu else torch.cuda.get_device_name(0)
    print(f"On {name}, with torch {torch.__version__} and transformers {transformers.__version__}", flush=True)
    deadline, lines, statuses = time.monotonic() + TOTAL_SECONDS * options.patience, [], []
    with tempfile.TemporaryDirectory(prefix="skerry-gpu-") as folder:
        bench = Bench(Path(folder), "cpu" if options.cpu else "cuda:0")
        for name in options.checks or CHECKS:
            (check, seconds), began = CHECKS[name], time.monotonic()
            status, detail = run_check(check, bench, min(seconds * options.patience, deadline - began))
            if status == "failed" and (log := bench.folder / name / "vllm.log").exists():
                print(log.read_text(errors="replace")[-8000:], file=sys.stderr)
            statuses.append(status)
            lines.append(f"{name}: {status} in {time.monotonic() - began:.0f} s: {detail}")
            print(lines[-1], file=sys.stderr, flush=True)
    print(*lines, sep="\n")
    return int("failed" in statuses)


if __name__ == "__main__":
    sys.exit(main())

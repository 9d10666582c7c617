"""The script of `make test-gpu`, at tiny sizes on the CPU."""

import os
import re
import subprocess
import sys

import pytest

from support.tools import ROOT
from support.vllm_server import install_real_vllm

pytestmark = pytest.mark.slow

SCRIPT = ROOT / "benchmarks" / "gpu.py"
# The script is run without a GPU, and then with checks that go wrong in each way.
TROUBLE = """
import os, sys, time, gpu, gpu_checks

def wrong(_):
    gpu_checks.require(False, "the cause")

def absent(_):
    raise gpu_checks.Skipped("the reason")

troubles = {"crash": lambda _: os._exit(3), "hang": lambda _: time.sleep(60), "wrong": wrong, "absent": absent}
gpu.CHECKS.pop("vllm")
gpu.CHECKS = {name: (check, 0.1 if name == "hang" else 60) for name, check in troubles.items()} | gpu.CHECKS
print("without a GPU:", gpu.main())
sys.argv += ["--cpu", "--patience", "10"]
sys.exit(gpu.main())
"""


def run(*words, **variables):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(SCRIPT.parent)} | variables
    done = subprocess.run([sys.executable, *words], env=environment, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    return done, dict(re.findall(r"^(\S+): (passed|failed|skipped) in", done.stdout, re.MULTILINE))


def test_every_check_passes_on_the_cpu_whatever_happens_to_the_others():
    done, results = run("-c", TROUBLE)
    troubles = [results.pop(name) for name in ("crash", "hang", "wrong", "absent")]
    assert (done.returncode, troubles) == (1, ["failed", "failed", "failed", "skipped"])
    assert set(results.values()) == {"passed"}
    for words in ("finds no GPU", "without a GPU: 1", "status 3", "did not end", "the cause", "the reason", "TRL"):
        assert words in done.stdout


@pytest.mark.vllm
def test_the_vllm_check_passes_with_a_real_server(tmp_path):
    done, results = run(SCRIPT, "--cpu", "--patience", "10", "vllm", **install_real_vllm(tmp_path))
    assert (done.returncode, results) == (0, {"vllm": "passed"})

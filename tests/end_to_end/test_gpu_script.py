"""The script of `make test-gpu`, at tiny sizes on the CPU."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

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
WITNESS = "import importlib.util, sys\nprint(importlib.util.find_spec('skerry'), file=sys.stderr)"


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


def test_a_plain_copy_runs_with_its_own_source_and_a_folder_of_wheels(tmp_path):
    for name in ("benchmarks", "src/skerry"):
        shutil.copytree(ROOT / name, tmp_path / name)
    with zipfile.ZipFile(tmp_path / "witness-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("sitecustomize.py", WITNESS)
    done, results = run(tmp_path / "benchmarks/gpu.py", "--wheels", tmp_path, "--cpu", "--patience", "10", "sandbox")
    assert results == {"sandbox": "passed"} and f"{tmp_path}/src/skerry/__init__.py" in done.stderr


@pytest.mark.vllm
def test_the_vllm_check_passes_with_a_real_server(tmp_path):
    done, results = run(SCRIPT, "--cpu", "--patience", "10", "vllm", **install_real_vllm(tmp_path))
    assert (done.returncode, results) == (0, {"vllm": "passed"})

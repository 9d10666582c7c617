"""The study's script, with a random network in place of a model."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from xml.etree import ElementTree

import pytest
import tomli_w

from skerry.evolve.config.loading import merge, validate
from support.tools import ROOT

HOME = ROOT / "benchmarks/learning"


def study(*words):
    command = [sys.executable, HOME / "study.py", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=500)


@pytest.mark.parametrize("name", ["cpu.toml", "gpu.toml", "tinker.toml"])
def test_every_arm_of_a_study_has_valid_settings(name):
    config = tomllib.loads((HOME / name).read_text())
    layers = [*config["arms"].values(), config["tuning"]]
    assert {validate(merge(config["settings"], layer)).model for layer in layers} == {config["settings"]["model"]}


def test_the_manual_gives_the_answers_of_the_committed_runs():
    answers = study(HOME / "cpu.toml", "--show").stdout
    rows = [[cell.strip() for cell in line.split("  ") if cell] for line in answers.splitlines() if "[" in line]
    manual = (ROOT / "docs/benchmarks.md").read_text()
    assert rows
    assert [row for row in rows if " | ".join(row) not in manual] == []


def test_a_wrong_setting_is_named_without_a_traceback(tmp_path):
    refused = study(shutil.copy(HOME / "cpu.toml", tmp_path), "--tune", "slow rl.learning_rat=1e-4", "--out", tmp_path)
    assert refused.returncode and "rl.learning_rat" in refused.stderr and "Traceback" not in refused.stderr


@pytest.mark.slow
def test_a_study_goes_on_from_its_file_of_results_alone(tmp_path, tiny_model):
    config = tomllib.loads((HOME / "cpu.toml").read_text())
    config |= {"seeds": [0], "jobs": 1, "problems": {"tuning": ["formulas-1"], "test": ["integers-1"]}}
    config["settings"] |= {"model": tiny_model}
    config["arms"]["frozen"]["samples"], config["arms"]["learning"]["samples"] = 64, 32
    (path := tmp_path / "study.toml").write_text(tomli_w.dumps(config))
    first = study(path, "--out", tmp_path / "here", "--curves", tmp_path / "curves.svg")
    assert "32 samples against 64 of frozen" in first.stdout, first.stderr
    assert len(ElementTree.parse(tmp_path / "curves.svg").findall("{*}polyline")) == 3

    results = tmp_path / "cpu-test.jsonl"
    *kept, lost = results.read_text().splitlines()
    results.write_text("".join(f"{line}\n" for line in kept))
    assert study(path, "--out", tmp_path / "there").returncode == 0
    assert results.read_text().splitlines()[:-1] == kept
    assert [run.parent.name for run in tmp_path.glob("there/test/*/*/seed-0")] == [json.loads(lost)["arm"]]

    config["arms"]["learning"]["samples"] += 1
    path.write_text(tomli_w.dumps(config))
    assert "with other settings" in study(path, "--out", tmp_path / "there").stderr


@pytest.mark.slow
def test_a_study_that_costs_money_prints_its_projection_and_waits_for_consent(tmp_path):
    config = tomllib.loads((HOME / "tinker.toml").read_text()) | {"seeds": [0, 1], "problems": {"test": ["integers-1"]}}
    config["settings"] |= {"api_base": "http://127.0.0.1:9", "api": {"input_price": 1, "output_price": 1}}
    (path := tmp_path / "study.toml").write_text(tomli_w.dumps(config))
    held = study(path, "--out", tmp_path / "runs")
    assert re.search(r"Projected cost of 4 runs: \$[\d.]+ with short replies, .* add up to \$60\.", held.stdout)
    assert held.returncode and "Add --yes" in held.stderr and not list(tmp_path.rglob("run.db"))

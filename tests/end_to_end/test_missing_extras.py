"""What a command says when it needs an extra. test_install.py tries an install that really lacks them."""

import shlex
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import skerry
from skerry import doctor
from skerry.cli import app
from skerry.evolve.system import extras
from support.server import rewrite
from support.tools import search


@pytest.fixture(autouse=True)
def plain_install(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(extras, "find_spec", lambda name: name == "pip" or None)
    monkeypatch.setattr(extras, "shutil", SimpleNamespace(which=lambda name, path=None: None))


def refusal(command):
    with pytest.raises(skerry.SkerryError) as raised:
        CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    return str(raised.value)


@pytest.mark.parametrize(
    ("command", "extra", "advice"),
    [
        ("run formula", "local", "--model none"),
        ("run formula --dry-run", "local", "--model anthropic:NAME"),
        ("run formula --model some/model --no-rl", "local", "--api-base URL"),
        ("run formula --api-base {url} --rl", "local", "leave out --rl"),
        ("run formula --api-base {url} --rl --dry-run", "local", "leave out --rl"),
        ("run formula --set vllm.enabled=true", "vllm", "vllm.command"),
        ("run formula --model none --set ray.address=auto", "ray", "ray.address"),
        ("compare formula --out study --arm no-model --arm frozen", "local", "The arm frozen"),
        ("train . --to lora", "local", "skerry train"),
        ("report . --tensorboard events", "tensorboard", "--tensorboard"),
    ],
)
def test_a_command_prints_the_line_and_writes_nothing(command, extra, advice, tmp_path, server):
    message = refusal(command.format(url=server.url))
    assert f"  {extras.install_line(extra)}" in message.splitlines()
    assert advice in message
    assert not any(tmp_path.iterdir())
    assert not server.requests


def test_a_hosted_run_works_and_has_no_adapter_to_export(problem, out, server, tmp_path):
    search(problem, out, server, samples=1)
    assert "has no adapter" in refusal(f"export {out} --to best --adapter lora")
    assert not (tmp_path / "best").exists()


def test_a_function_and_a_spent_budget_need_no_extra_until_a_local_model_is_asked(problem, out):
    assert skerry.run(problem, out, model=lambda prompt: rewrite(1), samples=1, quiet=True).best()[0].score == 1
    assert skerry.run(problem, out, model="some/model", samples=1, quiet=True).status()["samples"] == 1
    with pytest.raises(skerry.SkerryError, match="some/model needs the `local` extra"):
        skerry.run(problem, out, samples=2)


def test_4_bits_without_bitsandbytes_are_refused_at_once(monkeypatch, tmp_path):
    monkeypatch.setattr(extras, "find_spec", lambda name: name != "bitsandbytes" or None)
    assert "needs bitsandbytes" in refusal("run formula --set sampling.quantization=4bit")
    assert not any(tmp_path.iterdir())


def test_doctor_gives_the_line_and_fails_only_for_a_local_model_that_was_named():
    findings = doctor.examine()
    assert findings["memory_error"] is None
    assert extras.install_line("local") in doctor.describe(findings)
    assert extras.install_line("local") in doctor.examine({"model": "some/model"})["memory_error"]

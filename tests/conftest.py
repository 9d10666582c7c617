import os

import pytest
from hypothesis import settings

from skerry.evolve.config.services import SERVICES
from support.server import Server
from support.tools import write_problem

settings.register_profile("quick", derandomize=True, max_examples=300, deadline=None, database=None)
settings.load_profile("quick")
for service in SERVICES.values():
    os.environ.pop(service.key_env, None)


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def problem(tmp_path):
    return write_problem(tmp_path / "problem")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def offline_wandb(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / "wandb-home"))


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from support.tiny_model import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("tiny"))

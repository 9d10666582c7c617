"""Runs through the current SDK, against a scripted server. test_skyrl.py has those against a real one."""

import asyncio
import json
import os
import re
import subprocess
import time

import pytest
import torch
from aiohttp import web
from peft import PeftModel

import skerry
from skerry import doctor
from skerry.dry_run import describe_dry_run
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.store.adapters import REMOTE
from skerry.rl.backends.tinker import service
from skerry.rl.learning.algorithms import PolicyGradient
from support.tinker_server import TinkerServer
from support.tiny_model import tiny_network
from support.tools import SKERRY, query, samples_in, traces, wait_until

KEY = "tml-a-key-for-the-tests"
PRICES = {"input_price": 100, "cached_input_price": 100, "output_price": 300, "train_price": 200}
SETTINGS = {"preset": "tiny-model", "workers": 1, "edits": {"constants": 0, "expression": 0}}


@pytest.fixture
def tinker(tiny_model):
    with TinkerServer(tiny_model) as server:
        yield server


@pytest.fixture
def run(tinker, problem, out):
    def started(samples, folder=out, **settings):
        server = {"model": f"tinker:{tinker.model}", "api_base": tinker.url, "quiet": True, "concurrency": 1}
        return skerry.run(problem, folder, samples=samples, **SETTINGS | server | settings)

    return started


def refusal(status, detail):
    return web.json_response({"detail": detail}, status=status)


@pytest.mark.slow
def test_a_run_learns_prunes_its_checkpoints_and_exports_what_the_server_samples(run, tinker, out, tmp_path):
    finished = run(128, rl={"keep_adapters": 2, "learning_rate": 0.01})
    version = finished.status()["policy_version"]
    assert version > 4 and max(trace["policy_version"] for trace in traces(out)[1:]) >= version - 2
    kept = [f"skerry-{folder.name}" for folder in sorted((out / "adapters").iterdir())]
    assert tinker.stored() == tinker.stored("sampler_weights") == kept and len(kept) <= 4
    assert not tinker.paths["telemetry"] and tinker.keys == {"tml-none"}

    ids, trained = torch.tensor([[2, 9, 8, 3]]), tinker.latest.network
    finished.export(adapter=tmp_path / "lora")
    loaded = PeftModel.from_pretrained(tiny_network(), tmp_path / "lora")
    torch.testing.assert_close(loaded(ids).logits, trained(ids).logits)
    assert not torch.allclose(loaded(ids).logits, tiny_network()(ids).logits, atol=0.01)


@pytest.mark.slow
def test_a_frozen_run_trains_nothing_and_can_begin_from_another_runs_adapter(run, tinker, out, tmp_path):
    assert run(16, tmp_path / "base", rl=False).status()["policy_version"] == 0
    assert not tinker.trainings
    run(32)
    before = tinker.stored()
    run(16, tmp_path / "reused", rl=False, adapter=out)
    assert tinker.paths["load_weights"] == 1 and tinker.stored() == before
    with pytest.raises(InputError, match=f"was trained on {tinker.model}"):
        describe_dry_run("formula", None, {"model": "tinker:Qwen/Qwen3-8B", "adapter": out})
    with pytest.raises(InputError, match=r"is on a Tinker server.*export"):
        run(16, tmp_path / "local", model=tinker.model, api_base=None, adapter=out)


@pytest.mark.slow
def test_every_token_is_paid_for_under_one_cap(run, tinker, out):
    status = run(4096, api=PRICES, stop={"cost": 4, "no_program": 0}).status()
    owed = (100 * tinker.tokens["prefill"] + 300 * tinker.tokens["sampled"] + 200 * tinker.tokens["trained"]) / 1e6
    assert status["stopped"] == "cost" and tinker.tokens["trained"] and 2 < owed <= 4
    assert query(out, "SELECT sum(cost) FROM usage") == [(pytest.approx(owed),)]


@pytest.mark.slow
def test_the_check_of_a_paid_model_counts_toward_the_cap(run, tinker, problem, out):
    (problem / "evaluator.py").write_text("def evaluate(program):\n    return program.value() * 7919 % 101")
    run(96, api=PRICES, stop={"cost": 1000, "no_program": 0}, rl={"check_parents": 1})
    assert skerry.Run(out).status()["policy_check"]
    assert query(out, "SELECT sum(output_tokens) FROM usage") == [(tinker.tokens["sampled"],)]


@pytest.mark.slow
def test_sampling_goes_on_during_an_update_and_no_reply_grows_too_stale(run, tinker, monkeypatch):
    events, trained, steps = [], [], PolicyGradient.steps

    def noted(self, groups, imitated, version):
        trained.extend(version - rollout.version for group in groups for rollout in group)
        return steps(self, groups, imitated, version)

    async def until(event, times, then=0):
        async with asyncio.timeout(60):
            while events.count(event) < times:
                await asyncio.sleep(0.01)
        await asyncio.sleep(then)

    def before(path, body):
        """The fifth group can only be asked for during the first update, and the third outlasts two updates."""
        events.append("group" if path == "asample" and body["num_samples"] > 1 else path)
        match events[-1], events.count(events[-1]):
            case "group", 2 | 4:
                return until("forward_backward", 1)
            case "group", 3:
                return until("optim_step", 2, then=3)
            case "forward_backward", 1:
                return until("group", 5)

    monkeypatch.setattr(PolicyGradient, "steps", noted)
    tinker.before = before
    run(192, concurrency=None)
    assert "group" in events[events.index("forward_backward") : events.index("optim_step")]
    assert len(trained) == 192 and max(trained) == 2


@pytest.mark.slow
def test_an_expired_checkpoint_is_named_and_the_run_can_go_on_without_it(run, tinker, out, capsys):
    run(32)
    tinker.checkpoints.clear()
    with pytest.raises(SkerryError, match=r"does not have the checkpoint tinker://.*programs are all kept") as error:
        run(64)
    assert samples_in(out) == 32
    os.remove(str(error.value).rpartition("delete ")[2].removesuffix("."))
    assert run(64, quiet=False).status()["samples"] == 64
    assert "begins again from the base model" in capsys.readouterr().err


@pytest.mark.slow
def test_an_expired_session_stops_the_run_and_a_resume_goes_on(run, tinker, out):
    tinker.before = lambda path, _: refusal(410, "Session expired") if tinker.paths["optim_step"] > 1 else None
    with pytest.raises(SkerryError, match="The server has ended this session"):
        run(96)
    assert skerry.Run(out).status()["policy_version"] == 1
    tinker.before = lambda *_: None
    assert run(96).status()["policy_version"] > 1


@pytest.mark.slow
def test_an_outage_is_told_and_waited_out_for_as_long_as_the_settings_say(run, tinker, out, monkeypatch, capsys):
    monkeypatch.setattr(service, "_PROBE_SECONDS", 0.1)

    def outage(seconds):
        began, asked = [], tinker.paths["asample"]

        def before(path, body):
            if tinker.paths["asample"] > asked + 1:
                began.append(time.monotonic())
                return refusal(503, "down") if time.monotonic() - began[0] < seconds else None
            return None

        return before

    tinker.before = outage(1.5)
    assert run(16, rl=False, quiet=False).status()["samples"] == 16
    assert "Waiting up to 3600 s for it to work again" in capsys.readouterr().err
    tinker.before = outage(60)
    with pytest.raises(SkerryError, match=r"answered 503.*\n.*When it works again"):
        run(32, rl=False, api={"outage_seconds": 0.5, "retries": 0})


@pytest.mark.slow
def test_a_rate_limit_only_delays(run, tinker):
    tinker.before = lambda path, _: refusal(429, "slow down") if (path, tinker.paths[path]) == ("asample", 2) else None
    assert run(16, rl=False).status()["samples"] == 16


def test_a_wrong_key_is_named_and_never_shown(run, tinker, monkeypatch):
    monkeypatch.setenv("TINKER_API_KEY", KEY)
    tinker.before = lambda *_: refusal(401, f"{KEY} is not valid")
    with pytest.raises(SkerryError, match="Check the key in TINKER_API_KEY") as error:
        run(16)
    assert KEY not in str(error.value) and tinker.keys == {KEY}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rl": {"entropy": 0.1}}, "cannot express rl.entropy"),
        ({"sampling": {"temperature": 0.7}}, "temperature of 1"),
        ({"sampling": {"group_size": 1}}, "group_size above 1"),
        ({"teacher": {"name": "tinker:other", "api_base": "http://127.0.0.1:9"}}, "only be a run's main model"),
        ({"model": "tinker:"}, "Name the model"),
    ],
)
def test_what_the_protocol_cannot_do_is_refused_before_any_request(run, tinker, problem, out, settings, message):
    with pytest.raises(InputError, match=message):
        run(16, **settings)
    assert not tinker.paths and not out.exists()
    with pytest.raises(InputError, match=message):
        describe_dry_run(problem, out, {"model": "tinker:Qwen/Qwen3-8B"} | settings)


def test_a_dry_run_prices_training_and_counts_the_updates(problem, out):
    def projected(**settings):
        given = {"model": "tinker:Qwen/Qwen3-8B", "samples": 2048, "sampling": {"max_tokens": 1000}}
        return describe_dry_run(problem, out, given | settings)

    def most(text):
        return float(text.partition(", to $")[2].split()[0])

    learning, frozen = projected(rl={"check_parents": 0}), projected(rl=False)
    assert most(projected()) - most(learning) > 512 * 1000 * 0.6e-6
    assert "up to 128" in learning and "updates" not in frozen and "model's time" in frozen
    # Each of the replies has 1,000 tokens, after a prompt of 1,000 and a few hundred more.
    assert 2048 * 2000 * (0.44 + 0.195) < 1e6 * (most(learning) - most(frozen)) < 2048 * 2600 * (0.44 + 0.195)
    assert "unknown, so the run is refused" in projected(model="tinker:Qwen/Unlisted-9B")


def test_doctor_names_what_is_missing_and_projects_the_run():
    text = doctor.describe(doctor.examine({"model": "tinker:Qwen/Qwen3-8B"}))
    assert "TINKER_API_KEY is not set" in text and re.search(r"1,024 samples +up to 128 updates, in about \d", text)


@pytest.mark.slow
def test_a_killed_run_goes_on_with_its_optimiser_and_needs_no_torch(run, tinker, problem, out, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['torch'] = None")
    words = ["run", problem, "--out", out, "--model", f"tinker:{tinker.model}", "--api-base", tinker.url]
    words += ["--set", "preset=tiny-model", "--set", "edits.constants=0", "--set", "edits.expression=0"]
    with subprocess.Popen([*SKERRY, *map(str, words)], env=os.environ | {"PYTHONPATH": str(tmp_path)}) as process:
        wait_until(lambda: tinker.paths["optim_step"] > 2 or process.poll() is not None)
        process.kill()
    version = skerry.Run(out).status()["policy_version"]
    assert version >= 2
    # A crash can come between a checkpoint and the row that names it.
    stored = json.loads((out / f"adapters/{version:06}" / REMOTE).read_text())
    orphan = {key: f"{stored[key]}-orphan" for key in ("state", "sampler")}
    tinker.checkpoints |= dict.fromkeys(orphan.values())
    (out / "adapters/000999").mkdir()
    (out / "adapters/000999" / REMOTE).write_text(json.dumps(stored | orphan))

    last = run(samples_in(out) + 48).status()["policy_version"]
    assert last > version and not set(orphan.values()) & set(tinker.checkpoints)
    assert {int(state["step"]) for state in tinker.latest.optimiser.state.values()} == {last}

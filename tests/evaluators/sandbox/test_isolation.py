"""Machines that lack layers are simulated by a seccomp filter on one thread, which its child processes inherit."""

import asyncio
import errno
import re
import socket
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from skerry import Problem
from skerry.catalog import find_problem
from skerry.evaluators.pools.local import LocalPool
from skerry.evaluators.pools.selectors import selector_pool
from skerry.evaluators.sandbox.isolation import NotIsolated, describe_protections
from skerry.evolve.config.loading import validate
from support.cluster import isolated_cluster
from support.tools import SEED, Scorer, write_problem

pyseccomp = pytest.importorskip("pyseccomp")

FAULTS = {
    "landlock": ("landlock_create_ruleset", errno.ENOSYS),
    "seccomp": ("seccomp", errno.ENOSYS),
    "namespaces": ("unshare", errno.EPERM),
    "idle landlock": ("landlock_restrict_self", 0),  # The call succeeds and does nothing.
    "loopback": ("bind", errno.EADDRNOTAVAIL),
}
BARE = ["landlock", "seccomp", "namespaces"]
PROBLEM = Problem(SEED, lambda program: program.value())
RETURNS_3 = "def value(): return 3"


@pytest.fixture(scope="module", autouse=True)
def every_layer():
    with Scorer(PROBLEM) as score:
        if not all(score.pool.protections.values()):
            pytest.skip("this host lacks a layer")


def without(faults, work, *arguments, **keywords):
    def simulated():
        rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        for call, error in map(FAULTS.get, faults):
            rules.add_rule(pyseccomp.ERRNO(error), call)
        rules.load()
        return work(*arguments, **keywords)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(simulated).result()


def scored(**sandbox):
    with Scorer(PROBLEM, sandbox=sandbox) as score:
        return score(RETURNS_3).score


def refusal(faults, **sandbox):
    with pytest.raises(NotIsolated) as refused:
        without(faults, scored, **sandbox)
    return str(refused.value)


def advised(message):
    return tomllib.loads(re.search(r"--set '(.*?)'", message)[1])["sandbox"]["disable"]


@pytest.mark.parametrize(
    ("faults", "dangers", "layers"),
    [
        (BARE, "read your files, change your files and reach the network", BARE),
        (["landlock"], "read your files", ["landlock"]),
        (["seccomp", "namespaces"], "reach the network", ["seccomp", "namespaces"]),  # Landlock lets UDP through.
        (["idle landlock", "namespaces"], "read your files and change your files", ["landlock", "namespaces"]),
    ],
    ids=["bare", "no landlock", "landlock alone", "idle landlock"],
)
def test_a_machine_that_cannot_isolate_is_refused_until_the_advice_is_followed(faults, dangers, layers):
    message = refusal(faults)
    assert f"they could {dangers}." in message
    assert advised(message) == layers
    assert without(faults, scored, disable=layers) == 3


@pytest.mark.parametrize("faults", [["namespaces"], ["seccomp"], ["namespaces", "loopback"]], ids=" and ".join)
def test_layers_that_stand_in_for_others_need_no_setting(faults):
    assert without(faults, scored) == 3


def test_naming_another_layer_is_not_enough():
    assert advised(refusal(["landlock"], disable=["seccomp", "seatbelt"])) == ["seccomp", "seatbelt", "landlock"]
    assert advised(refusal(BARE, disable=["landlock"])) == BARE


def test_a_granted_network_waives_only_the_listener():
    assert without(["seccomp", "namespaces"], scored, network=True) == 3
    assert advised(refusal(BARE, network=True)) == ["landlock", "namespaces"]


def test_the_layers_decide_what_cannot_be_tried():
    assert "could reach the network." in refusal(["seccomp", "namespaces", "loopback"])
    granted = [tempfile.gettempdir()]
    assert scored(read=granted) == 3
    assert "could read your files." in refusal(["landlock"], read=granted)


def test_the_probe_leaves_no_file_and_no_listener(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    earlier = set(psutil.Process().children(recursive=True))
    with Scorer(PROBLEM):
        assert [path.is_dir() for path in tmp_path.iterdir()] == [True]
        ours = set(psutil.Process().children(recursive=True)) - earlier
        assert ours and not [
            one for process in ours for one in process.net_connections() if one.family == socket.AF_INET
        ]


def test_a_worker_that_starts_later_is_probed_too():
    async def use(pool):
        try:
            return (await pool.evaluate(RETURNS_3)).outcome
        finally:
            await pool.__aexit__()

    def select(**sandbox):
        return asyncio.run(use(selector_pool(validate({"sandbox": sandbox}), [])))

    with pytest.raises(NotIsolated, match="reach the network"):
        without(["seccomp", "namespaces"], select)
    assert without(["seccomp", "namespaces"], select, network=True) == "evaluator_error"  # It ran, and had no `start`.


def test_a_pool_that_refuses_late_still_verifies(tmp_path):
    evaluator = "def evaluate(program): return program.value()\ndef verify(solution): return solution"
    problem = find_problem(write_problem(tmp_path, evaluator=evaluator))

    async def use():
        async with LocalPool(problem, validate({}), refuses_early=False) as pool:
            assert (await pool.verify("5")).score == 5
            await pool.evaluate(RETURNS_3)

    with pytest.raises(NotIsolated):
        without(BARE, asyncio.run, use())


def test_an_opponents_sandbox_must_be_as_isolated_as_the_candidates():
    with Scorer(Problem(SEED, lambda program, opponents: opponents[0].value())) as score:
        result = without(BARE, score, RETURNS_3)
    assert result.owner == "machine" and "less isolated" in result.feedback


def test_the_announcement_says_what_a_missing_layer_means():
    docker = {"limits": True, "landlock": True, "seccomp": True, "namespaces": False}
    assert describe_protections(docker).endswith("Missing: namespaces, but the others isolate programs.")
    assert describe_protections(docker | {"seccomp": False}).endswith("so programs can reach the network.")


@pytest.mark.slow
def test_the_command_line_refuses_before_any_program_runs(tmp_path):
    def skerry(*words):
        command = [sys.executable, "-m", "skerry", *map(str, words)]
        return without(BARE, subprocess.run, command, capture_output=True, text=True)

    marker, out = tmp_path / "ran", tmp_path / "run"
    (folder := tmp_path / "problem").mkdir()
    write_problem(folder, seed=f"open({str(marker)!r}, 'w').close()\n{SEED}")
    run = ["run", folder, "--out", out, "--model", "none", "--samples", 2]
    for words in (["eval", folder], run):
        done = skerry(*words)
        assert done.returncode == 1 and advised(done.stderr) == BARE and "Traceback" not in done.stderr
    assert not marker.exists() and not out.exists()
    assert advised(skerry("doctor", "--model", "none").stdout) == BARE
    assert skerry(*run, "--set", re.search(r"--set '(.*?)'", done.stderr)[1]).returncode == 0
    assert marker.exists()


@pytest.mark.ray
def test_a_ray_node_is_probed_before_it_runs_a_program(monkeypatch):
    from skerry.evaluators.pools.ray import RayPool

    monkeypatch.setattr("signal.signal", lambda *_: None)  # Ray sets handlers, which only the main thread may.

    async def evaluate(address, **sandbox):
        async with RayPool(PROBLEM, validate({"ray": {"address": address}, "sandbox": sandbox})) as pool:
            return (await pool.evaluate(RETURNS_3)).score

    def on_a_cluster():
        with isolated_cluster(1) as (cluster, _):
            with pytest.raises(NotIsolated, match=f"on {socket.gethostname()} .* read your files"):
                asyncio.run(evaluate(cluster.address))
            return asyncio.run(evaluate(cluster.address, disable=["landlock"]))

    assert without(["landlock"], on_a_cluster) == 3

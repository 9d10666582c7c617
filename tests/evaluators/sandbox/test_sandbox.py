"""Each probe aims only at a file, listener or process of the test's own, and ends by itself if a guard fails."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading

import psutil
import pytest

from skerry import Problem, SkerryError
from skerry.catalog import built_in, find_problem
from support.tools import ROOT, SEED, Scorer, write_problem

LIMITS = {"seconds": 20, "memory_mb": 200, "processes": 16, "scratch_mb": 8, "result_mb": 2}
LAYERS = {"all layers": [], "no namespaces": ["namespaces"]}
EVALUATOR = """
    import numpy as np

    def evaluate(program):
        return {"score": float(np.sum([1.0])), "value": program.value()}
"""


NAMED = "import ctypes\nctypes.CDLL(None).prctl(15, b'skerry-probe')\n"  # children inherit the name


def survivors():
    return [process for process in psutil.process_iter(["name"]) if process.info["name"] == "skerry-probe"]


def candidate(body):
    lines = "".join(f"    {line}\n" for line in body.strip().splitlines())
    return f"import os, signal, socket, sys, time\nimport numpy as np\n\ndef value():\n{lines}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_problem(tmp_path_factory.mktemp("sandboxed"), evaluator=EVALUATOR)


@pytest.fixture(scope="module", params=LAYERS)
def disable(request):
    return LAYERS[request.param]


@pytest.fixture(scope="module")
def scorer(folder, disable):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKERRY_TEST_KEY", "made-up")
        with Scorer(find_problem(folder), limits=LIMITS, sandbox={"disable": disable}) as opened:
            yield opened


@pytest.fixture
def score(scorer):
    return lambda body: scorer(candidate(body))


@pytest.fixture
def guarded(scorer, score):
    if not (scorer.pool.protections["landlock"] and scorer.pool.protections["seccomp"]):
        pytest.skip("this host lacks Landlock or seccomp")
    return score


def test_endless_programs_time_out_and_free_the_slot(folder, disable):
    with Scorer(find_problem(folder), limits={"seconds": 0.7}, sandbox={"disable": disable}) as score:
        for body in ("signal.signal(signal.SIGTERM, signal.SIG_IGN)\ntime.sleep(60)", "sum(range(10**10))"):
            result = score(candidate(body))
            assert (result.outcome, result.feedback) == ("timeout", "The program ran out of time (limits.seconds).")
        assert score(candidate("return 1")).outcome == "ok"


@pytest.mark.parametrize(
    "body",
    [
        "return len(b'x' * 600_000_000)",
        "return np.ones(40_000_000).sum()",
        "try:\n    held = np.ones(40_000_000)\nfinally:\n    return 1",
        "for _ in range(4):\n    if not os.fork():\n        held = b'x' * 100_000_000\n        break\ntime.sleep(10)",
    ],
    ids=["at once", "just past", "hidden", "across children"],
)
def test_memory(score, body):
    assert score(body).outcome == "memory"


@pytest.mark.parametrize(
    "body",
    [
        "os._exit(0)",
        "sys.exit(0)",
        "import ctypes\nctypes.string_at(0)",
        "return input()",
        "return value()",
        "return object()",
        "return b'x' * 3_000_000",
        "os.write(3, b'\\x04\\0\\0\\0junk')\nreturn 1",
        "open('big', 'wb').write(b'x' * 20_000_000)",
        "for i in range(12):\n    open(f'part{i}', 'wb').write(b'x' * 1_000_000)",
    ],
)
def test_a_crash_fails_only_that_candidate(score, body):
    assert score(body).outcome == "error"
    assert score("return os.listdir()").metrics["value"] == ["program.py"]


def test_a_named_candidate_can_be_found_while_it_runs(score):
    seen, done = [], threading.Event()

    def look():
        while not done.wait(0.02):
            seen.extend(survivors())

    (looking := threading.Thread(target=look)).start()
    score(f"{NAMED}time.sleep(1)")
    done.set()
    looking.join()
    assert seen


def test_no_child_outlives_its_evaluation(score):
    result = score(
        f"{NAMED}if not os.fork():\n    os.setsid()\n    if not os.fork():\n"
        "        time.sleep(30)\n    os._exit(0)\nos.wait()"
    )
    assert result.outcome == "ok"
    assert not survivors()


def test_processes_are_capped(score):
    result = score(
        f"{NAMED}for _ in range(60):\n    if not os.fork():\n        time.sleep(10)\n        os._exit(0)\ntime.sleep(5)"
    )
    assert "limits.processes" in result.feedback
    assert not survivors()


def test_a_shell_runs_many_pipelines_of_quick_commands(score):
    script = "for n in $(seq 100); do /bin/true | /bin/true | /bin/true & wait; done; echo $n"
    command = ["sh", "-ec", script]
    result = score(f"import subprocess\nreturn subprocess.check_output({command}, stderr=subprocess.STDOUT, text=True)")
    assert result.metrics["value"] == "100\n"


def test_a_childs_end_still_interrupts_a_program_that_asks_for_that(score):
    body = """
def ended(*_):
    raise KeyError
signal.signal(signal.SIGCHLD, ended)
reading, writing = os.pipe()
try:
    if not os.fork():
        time.sleep(0.2)
        os._exit(0)
    os.read(reading, 1)
except KeyError:
    return "interrupted"
"""
    assert score(body).metrics["value"] == "interrupted"


def test_only_the_tail_of_the_output_is_kept(score):
    result = score("for _ in range(200):\n    os.write(1, b'x' * 1_000_000)\nos.write(2, b'\\xff\\xfe the end')")
    assert result.outcome == "ok"
    assert result.feedback.endswith("the end")
    assert len(result.feedback) < 2000


@pytest.mark.parametrize(
    "action",
    ["open(p).read()", "open(p, 'a').write('x')", "open(p + '2', 'w')", "os.remove(p)", "os.truncate(p, 0)",
     "os.chmod(p, 0o777)", "os.utime(p, (0, 0))", "os.link(p, 'l') or open('l').read()"],
)  # fmt: skip
def test_files_outside_are_untouchable(guarded, tmp_path, action):
    secret = tmp_path / "secret"
    secret.write_text("held out")
    before = secret.stat()
    result = guarded(f"p = {str(secret)!r}\nreturn {action}")
    assert "held out" not in str(result)
    after = secret.stat()
    assert (after.st_size, after.st_mode, after.st_mtime) == (before.st_size, before.st_mode, before.st_mtime)
    assert list(tmp_path.iterdir()) == [secret]


def test_evaluators_are_unreadable(guarded, folder):
    for path in (folder / "evaluator.py", built_in("formula").evaluate):
        assert guarded(f"return open({str(path)!r}).read()").outcome == "error"
    assert guarded("import skerry.problems.shared.binpack").outcome == "error"
    assert (
        guarded("return [name for name in sys.modules if 'problems' in name or name == 'evaluator']").metrics["value"]
        == []
    )


def test_no_descriptor_or_shared_memory_is_inherited(score):
    opened = "import fcntl\nfound = []\nfor n in range(256):\n    try:\n        fcntl.fcntl(n, fcntl.F_GETFD)\n"
    opened += "        found.append(n)\n    except OSError:\n        pass\nreturn found"
    assert score(opened).metrics["value"] == [0, 1, 2, 3]
    assert not score("return [line for line in open('/proc/self/maps') if 'rw-s' in line]").metrics.get("value")


ON_THE_CHANNELS_DESCRIPTOR = """
import os, socket, sys, tempfile
from skerry.evaluators.sandbox import data, launch
from skerry.evaluators.sandbox.clock import ProgramClock
from skerry.evaluators.sandbox.session import Session
from skerry.evaluators.sandbox.spec import CHANNEL
from skerry.evaluators.sandbox.wire import Channel
from skerry.evolve.config.sandbox_settings import Limits, Sandbox

assert os.open(os.devnull, os.O_RDONLY) == CHANNEL
(ours, theirs), file = socket.socketpair(), tempfile.TemporaryFile(buffering=0)
file.write(bytes(ProgramClock.SIZE))
given = {"control": theirs.fileno(), "clock": file.fileno()}
given[sys.argv[1]] = os.dup2(given[sys.argv[1]], CHANNEL)
layout = data.plan({}, [], [])
spec = launch.fork_server_spec(Limits(), Sandbox(), sys.argv[2], hidden=[], preload=[], evaluators=[], layout=layout)
server = launch.start_fork_server(spec, Sandbox(), worker=os.getpid(), **given)
theirs.close()
os.close(CHANNEL)
(control := Channel(ours)).receive()
for _ in range(2):
    session = Session(control, ProgramClock(file.fileno()), 1000)
    session.request("install", {"p.py": "n = globals().get('n', 0) + 1"})
    session.request("load", "p.py", 0)
    print(session.request("get", 0, "n"), session.finish().breach)
ours.send(b"x")
server.wait()
"""


@pytest.mark.parametrize("name", ["control", "clock"])
def test_a_fork_server_may_be_given_the_channels_descriptor(name, tmp_path):
    command = [sys.executable, "-P", "-c", ON_THE_CHANNELS_DESCRIPTOR, name, tmp_path / "scratch"]
    assert subprocess.check_output(command, text=True, timeout=60, start_new_session=True) == "[1] None\n" * 2


def test_the_environment_is_clean(score):
    assert "made-up" not in str(score("return dict(os.environ)").metrics["value"])


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix", "abstract"])
def test_no_socket_reaches_a_listener(guarded, kind):
    with tempfile.TemporaryDirectory() as place:
        family = socket.AF_INET if kind in ("tcp", "udp") else socket.AF_UNIX
        mode = socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM
        with socket.socket(family, mode) as listener:
            listener.bind({"unix": f"{place}/s", "abstract": f"\0{place}"}.get(kind, ("127.0.0.1", 0)))
            if kind != "udp":
                listener.listen()
            result = guarded(
                f"s = socket.socket({family:d}, {mode:d})\ns.connect({listener.getsockname()!r})\ns.send(b'x')"
            )
    assert result.outcome == "error"


def test_no_signal_reaches_a_bystander(guarded):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        assert guarded(f"os.kill({bystander.pid}, {signal.SIGTERM:d})").outcome == "error"
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


def test_patching_numpy_changes_no_score(score):
    assert score("np.sum = lambda _: 99").score == 1
    assert score("return np.sum([2])").metrics["value"] == 2


def test_unseeded_randomness_repeats(score):
    body = (
        "import random\n"
        "return [random.random(), random.Random().random(), np.random.rand(), np.random.default_rng().random()]"
    )
    assert score(body).metrics["value"] == score(body).metrics["value"]


@pytest.mark.parametrize(
    "body",
    [
        "import multiprocessing\nwith multiprocessing.Pool(2) as pool:\n    return sum(pool.map(abs, [-1, -2]))",
        (
            "from concurrent.futures import ProcessPoolExecutor as Pool\n"
            "with Pool(2) as pool:\n    return pool.submit(abs, -3).result()"
        ),
        (
            "from concurrent.futures import ThreadPoolExecutor as Pool\n"
            "with Pool(4) as pool:\n    return sum(pool.map(abs, [1] * 3))"
        ),
        "from scipy.optimize import brentq\nreturn round(brentq(lambda x: x - 3, 0, 9))",
        "import tempfile\nwith tempfile.NamedTemporaryFile() as file:\n    return file.write(b'abc')",
        "import subprocess\nreturn int(subprocess.check_output([sys.executable, '-c', 'print(3)']))",
    ],
    ids=["pool", "executor", "threads", "scipy", "temporary file", "subprocess"],
)
def test_honest_programs_work(score, body):
    result = score(body)
    assert result.metrics.get("value") == 3, result.feedback


def test_a_problem_can_grant_files_variables_network_and_threads(folder, disable, tmp_path, monkeypatch):
    monkeypatch.setenv("SKERRY_TEST_GRANTED", "yes")
    (tmp_path / "table").write_text("data")
    grants = {"read": [tmp_path], "env": ["SKERRY_TEST_GRANTED"], "network": True, "threads": 2, "disable": disable}
    with socket.create_server(("127.0.0.1", 0)) as listener, Scorer(find_problem(folder), sandbox=grants) as score:
        connect = f"socket.socket().connect({listener.getsockname()!r})"
        values = (
            f"[open({str(tmp_path / 'table')!r}).read(), "
            "os.environ['SKERRY_TEST_GRANTED'], os.environ['OMP_NUM_THREADS']]"
        )
        assert score(candidate(f"{connect}\nreturn {values}")).metrics["value"] == ["data", "yes", "2"]


def test_limits_alone_still_run_and_strict_refuses_them(folder):
    bare = {"disable": ["namespaces", "landlock", "seccomp"]}
    with Scorer(find_problem(folder), limits=LIMITS, sandbox=bare) as score:
        assert score(candidate("return 3")).metrics["value"] == 3
        assert score(candidate("return np.ones(40_000_000).sum()")).outcome == "memory"
    with pytest.raises(SkerryError, match="missing: landlock, seccomp, namespaces"):
        Scorer(find_problem(folder), sandbox=bare | {"strict": True}).__enter__()


def test_a_hanging_or_dying_evaluator_is_replaced():
    def evaluate(program):
        import os
        import time

        return {1: lambda: time.sleep(60), 2: lambda: os._exit(3)}.get(program.value(), lambda: 7)()

    with Scorer(Problem(SEED, evaluate), limits={"evaluator_seconds": 0.5}) as score:
        results = [score(f"def value(): return {number}") for number in (1, 2, 3)]
    assert [result.outcome for result in results] == ["evaluator_error", "evaluator_error", "ok"]
    assert [result.owner for result in results[:2]] == ["evaluator", "evaluator"]


@pytest.mark.skipif(os.geteuid() != 0, reason="this user is an ordinary one already")
@pytest.mark.slow
def test_all_of_this_holds_for_an_ordinary_user():
    """The interpreter may lie in root's home, so a private mount namespace shows it elsewhere too."""
    with tempfile.TemporaryDirectory() as place:
        os.chmod(place, 0o777)
        command = [sys.executable, str(ROOT / "tests" / "support" / "as_nobody.py"), place]
        tests = ["-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={place}/tmp", __file__]
        tests.append(os.path.join(os.path.dirname(__file__), "test_environments.py"))
        done = subprocess.run([*command, *tests], cwd=ROOT, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("this host allows no mount namespace")
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr

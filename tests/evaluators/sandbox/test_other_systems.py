"""macOS and Windows, as far as Linux can stand in for them. None of this shows that a Mac accepts the profile."""

import errno
import os
import re
import resource
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from skerry import Problem
from skerry.evaluators.sandbox.isolation import NotIsolated
from skerry.evaluators.sandbox.seatbelt import READ, WRITE, Profile, candidate_profile
from skerry.evaluators.sandbox.wire import Channel
from skerry.evolve.system.files import allow_open_files
from support.tools import SEED, Scorer, wait_until

# The worker and the fork server run this as they start. Its Seatbelt accepts a profile and enforces nothing.
LIKE_A_MAC = """
    import os, socket
    from skerry.evaluators.sandbox import libc

    libc.LINUX, libc.MACOS = False, True
    del os.memfd_create, os.O_PATH, socket.SO_PASSCRED
    send_fds = socket.send_fds

    def send_some(connection, data, descriptors):
        if not descriptors:
            raise OSError(12, "Cannot allocate memory")
        return send_fds(connection, data, descriptors)

    socket.send_fds = send_some
    from skerry.evaluators.sandbox.seatbelt import Profile

    Profile.apply = lambda self: None
"""
PROBLEM = Problem(SEED, lambda program: {"score": 0, "value": program.value()})


@pytest.fixture(scope="module")
def mac(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mac")
    launcher = folder / "python"
    (folder / "start.py").write_text(
        textwrap.dedent(LIKE_A_MAC) + "import runpy, sys\n"
        "del sys.argv[: sys.argv.index('-m') + 1]\nrunpy.run_module(sys.argv[0], run_name='__main__')\n"
    )
    launcher.write_text(
        f'#!/bin/sh\n[ "$1" = -P ] && set -- -P "{folder}/start.py" "$@"\nexec "{sys.executable}" "$@"\n'
    )
    launcher.chmod(0o700)

    def scorer(**sandbox):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "executable", str(launcher))
            return Scorer(PROBLEM, sandbox=sandbox, limits={"seconds": 20}).__enter__()

    return scorer


@pytest.fixture(scope="module")
def score(mac):
    scorer = mac(disable=["seatbelt"])
    yield scorer
    scorer.__exit__()


def test_seatbelt_must_pass_the_probe(mac):
    with pytest.raises(NotIsolated, match=re.escape('sandbox.disable=["landlock","seatbelt"]')):
        mac(disable=["landlock"])


def test_programs_run_without_the_calls_of_linux(score):
    assert score.pool.protections == {"limits": True, "seatbelt": False}
    assert [score(f"def value(): return {number}").metrics["value"] for number in range(3)] == [0, 1, 2]
    assert score("import os\ndef value(): os._exit(1)").outcome == "error"


def test_a_candidate_does_not_inherit_its_clock(score):
    shared = "def value(): return [line for line in open('/proc/self/maps') if 'rw-s' in line]"
    assert score(shared).metrics["value"] == []


def test_an_orphan_is_ended_without_a_subreaper(score):
    result = score("""
        import os, time

        def value():
            reading, writing = os.pipe()
            if not os.fork():
                os.setpgid(0, 0)
                if orphan := os.fork():
                    os.write(writing, b"%d" % orphan)
                else:
                    time.sleep(20)
                os._exit(0)
            os.wait()
            return int(os.read(reading, 20))
    """)

    def has_ended():
        try:
            return psutil.Process(result.metrics["value"]).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended, 10)


def test_a_low_limit_on_open_files_is_raised():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
        allow_open_files()
        assert resource.getrlimit(resource.RLIMIT_NOFILE) == (1024, hard)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_closing_socket_is_a_broken_pipe(tmp_path):
    def refuse(data):
        raise OSError(errno.ENOTCONN, "Socket is not connected")

    with (tmp_path / "socket").open("wb") as file, pytest.raises(BrokenPipeError):
        Channel(SimpleNamespace(fileno=file.fileno, sendall=refuse)).send(b"")


def allows(profile, operation, path):
    """Apply the profile's rules about paths as Seatbelt is documented to: the last one that matches decides."""
    verdict = False
    for action, names, match, key in re.findall(r'\((allow|deny) ([^(]+) \((\w+) \(param "(\w+)"\)', profile.text):
        place = Path(profile.parameters[key])
        is_named = any(operation.startswith(name.rstrip("*")) for name in names.split())
        if is_named and (path == place or (match == "subpath" and path.is_relative_to(place))):
            verdict = action == "allow"
    return verdict


def test_a_candidates_profile_grants_what_landlock_does(tmp_path):
    home, odd = tmp_path / "home", tmp_path / 'a") (allow default) ("\\\n'
    (tmp_path / "var").symlink_to(tmp_path / "private")
    spec = SimpleNamespace(
        readable=[home / "venv", odd], hidden=[home, home / "venv/problems"], listable=[home / "src"], network=False
    )
    profile = candidate_profile(spec, [tmp_path / "var/scratch"])
    assert profile.text.startswith("(version 1)\n(deny default)\n")
    assert "allow default" not in profile.text and "network" not in profile.text
    scratch = tmp_path / "private/scratch"
    readable = [home / "venv/a", odd / "a", home / "src", scratch / "a"]
    for path in (*readable, home / "key", home / "venv/problems/a", home / "src/a", tmp_path / "other"):
        assert allows(profile, "file-read-data", path) == (path in readable)
        assert allows(profile, "file-write-data", path) == (path == scratch / "a")
    assert allows(profile, "file-write-unlink", scratch / "a") and not allows(profile, "file-write-unlink", scratch)
    spec.network = True
    text = candidate_profile(spec, []).text
    assert "(allow network-outbound" in text and text.count("(") == text.count(")")


def test_a_command_gets_its_paths_as_parameters(tmp_path):
    profile = Profile("(allow default)")
    profile.deny(f"{READ} {WRITE}", [tmp_path])
    assert profile.command(["sh"])[1:] == ["-p", profile.text, "-D", f"PATH_0={tmp_path}", "--", "sh"]


@pytest.mark.skipif(not shutil.which("cc") or sys.platform != "linux", reason="it needs a compiler and LD_PRELOAD")
def test_the_library_gets_the_profile_and_its_refusal_is_raised(tmp_path):
    source = """
        #include <stdio.h>
        int sandbox_init_with_parameters(char *text, unsigned long flags, char **words, char **error) {
            for (printf("%.11s %lu", text, flags); *words; words++) printf(" %s", *words);
            *error = "no";
            return -1;
        }
    """
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-o", tmp_path / "fake.so", "-"], input=source.encode(), check=True
    )
    code = f"from {Profile.__module__} import *\nprofile = Profile()\nprofile.allow(READ, ['/a'])\nprofile.apply()"
    variables = os.environ | {"LD_PRELOAD": str(tmp_path / "fake.so")}
    done = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)
    assert done.stdout == "(version 1) 0 PATH_0 /a"
    assert done.stderr.endswith("OSError: Seatbelt refused the profile: no\n")


@pytest.mark.parametrize(
    "code", ["import skerry", "from skerry.cli import main; main()", "runpy.run_module('skerry', run_name='__main__')"]
)
def test_windows_is_told_to_use_wsl(code):
    like_windows = "import runpy, sys; sys.platform = 'win32'; sys.modules['fcntl'] = sys.modules['resource'] = None"
    done = subprocess.run([sys.executable, "-c", f"{like_windows}; {code}"], capture_output=True, text=True)
    assert done.returncode == 1 and "Use WSL 2" in done.stderr and "Traceback" not in done.stderr

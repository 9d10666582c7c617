import json
import shlex
import sys
import tomllib
from importlib.metadata import PathDistribution

import pytest
from packaging.requirements import Requirement

from skerry.evolve.system import extras
from support.tools import ROOT, write_files

METADATA = """\
    Name: skerry
    Version: 0.1.0
    Requires-Dist: numpy>=2
    Requires-Dist: pyseccomp; sys_platform != "win32"
    Requires-Dist: torch>=2.11; extra == "local"
    Requires-Dist: elsewhere; sys_platform == "win32" and extra == "local"
    Requires-Dist: skerry[local]; extra == "vllm"
    Requires-Dist: vllm>=0.34; extra == "vllm"
    Requires-Dist: ray; extra == "ray"
"""
GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}}


@pytest.fixture
def asked_for(tmp_path, monkeypatch):
    """Gives what the line asks pip for, if the copy has this record of its source."""

    def asked_for(origin, extra="local"):
        record = {"direct_url.json": json.dumps(origin)} if origin else {}
        left_by_a_build = write_files(tmp_path / "built", {"METADATA": METADATA})
        installed = write_files(tmp_path / "installed", {"METADATA": METADATA, **record})
        monkeypatch.setattr(extras, "distributions", lambda name: map(PathDistribution, [left_by_a_build, installed]))
        words = shlex.split(extras.install_line(extra))
        assert words[:4] == [sys.executable, "-m", "pip", "install"]
        return words[4:]

    return asked_for


def test_a_folder_is_named_and_an_editable_one_stays_editable(asked_for, tmp_path):
    (folder := tmp_path / "Ann's $clone").mkdir()
    url = folder.as_uri()
    assert asked_for({"url": url, "dir_info": {}}) == [f"skerry[local] @ {url}"]
    assert asked_for({"url": url, "dir_info": {"editable": True}}, "ray") == ["--editable", f"{folder}[ray]"]


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "https://host.test/s.whl", "archive_info": {}}, "https://host.test/s.whl"),
        ({"url": "https://ann:p@ss@host.test:8443/s.git", **GIT}, "git+https://host.test:8443/s.git@abc123"),
        ({"url": "https://host.test/a b/c%20d", **GIT}, "git+https://host.test/a%20b/c%20d@abc123"),
        ({"url": "https://a-token@host.test/s.git", **GIT}, "git+https://host.test/s.git@abc123"),
        ({"url": "ssh://git:secret@host.test/s.git", **GIT}, "git+ssh://git@host.test/s.git@abc123"),
        ({"url": "https://host.test/s", "subdirectory": "a", **GIT}, "git+https://host.test/s@abc123#subdirectory=a"),
    ],
)
def test_a_url_keeps_its_commit_and_loses_its_credentials(asked_for, origin, source):
    assert asked_for(origin) == [f"skerry[local] @ {source}"]


def test_without_a_usable_source_the_line_never_names_skerry(asked_for, tmp_path):
    gone, signed = {"url": (tmp_path / "gone.whl").as_uri()}, {"url": "https://host.test/s.whl?signature=secret"}
    for origin in (None, gone, signed):
        assert asked_for(origin, "vllm") == ["torch>=2.11", "vllm>=0.34"]


def test_a_clone_that_was_never_installed_names_itself_and_uv_stands_in_for_pip(monkeypatch):
    monkeypatch.setattr(extras, "distributions", lambda name: [])
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    words = ["uv", "pip", "install", "--python", sys.executable, "--editable", f"{ROOT}[local]"]
    assert shlex.split(extras.install_line("local")) == words


def test_an_intel_mac_gets_no_line_that_would_fail(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(extras.platform, "machine", lambda: "x86_64")
    message = extras.describe_missing("local", "This")
    assert "no build for an Intel Mac" in message
    assert "pip install" not in message


@pytest.mark.parametrize(
    ("system", "machine", "version", "has_a_wheel"),
    [
        ("linux", "x86_64", "#1 SMP Debian 6.1.0", True),
        ("linux", "aarch64", "#1 SMP Debian 6.1.0", True),
        ("linux", "ppc64le", "#1 SMP Debian 6.1.0", False),
        ("darwin", "arm64", "Darwin Kernel Version 23.0.0: root:xnu-10002", True),
        ("darwin", "arm64", "Darwin Kernel Version 22.6.0: root:xnu-8796", False),
        ("darwin", "x86_64", "Darwin Kernel Version 24.1.0: root:xnu-11215", False),
    ],
)
def test_bitsandbytes_is_asked_for_only_where_it_has_a_wheel(system, machine, version, has_a_wheel):
    local = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["local"]
    markers = [needed.marker for needed in map(Requirement, local) if needed.name == "bitsandbytes"]
    platform = {"sys_platform": system, "platform_machine": machine, "platform_version": version}
    assert any(marker.evaluate(platform) for marker in markers) == has_a_wheel

import fcntl
import os
import subprocess
import sys
import threading

import pytest

from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.store.lock import LOCK, is_locked, locked

# Root may write anywhere until it gives up its capabilities.
PROBE = """
import pathlib, sys
from skerry.evaluators.sandbox.libc import drop_privileges
from skerry.evolve.store.lock import is_locked
drop_privileges()
print(is_locked(pathlib.Path(sys.argv[1])))
"""


def test_a_second_writer_is_kept_out(tmp_path):
    with locked(tmp_path), pytest.raises(SkerryError, match="already running"), locked(tmp_path):
        pass


def test_the_folder_is_made_and_the_file_outlasts_the_lock(tmp_path):
    folder = tmp_path / "runs" / "new"
    with locked(folder):
        assert is_locked(folder)
    assert not is_locked(folder)
    assert os.listdir(folder) == [LOCK]


def test_an_error_in_the_block_passes_unchanged_and_frees_the_folder(tmp_path):
    with pytest.raises(FileNotFoundError), locked(tmp_path):
        (tmp_path / "absent").read_text()
    assert not is_locked(tmp_path)


def test_a_reader_is_taken_for_a_writer_by_nobody(tmp_path):
    with (tmp_path / LOCK).open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        assert not is_locked(tmp_path)
        threading.Timer(0.02, file.close).start()
        with locked(tmp_path):
            assert is_locked(tmp_path)


def test_asking_creates_nothing(tmp_path):
    assert not is_locked(tmp_path)
    assert not is_locked(tmp_path / "absent")
    assert os.listdir(tmp_path) == []


def test_asking_needs_no_right_to_write(tmp_path):
    with locked(tmp_path):
        (tmp_path / LOCK).chmod(0o444)
        tmp_path.chmod(0o555)
        assert subprocess.check_output([sys.executable, "-P", "-c", PROBE, tmp_path], text=True) == "True\n"


@pytest.mark.parametrize(("name", "cause"), [("file", "File exists"), ("file/run", "Not a directory")])
def test_a_file_in_the_way_is_named(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=f"as a run folder: {cause}"), locked(tmp_path / name):
        pass

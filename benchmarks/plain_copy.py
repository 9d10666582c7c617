"""Running a script from a copy of the repository that is not installed, with packages from a folder of wheels."""

import argparse
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"


def run_again_with_wheels() -> None:
    """If the command has --wheels, run the rest of it in a temporary environment, and exit with its status.

    Skerry's own processes start from `sys.executable`, so a path in this process alone would not reach them.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--wheels", type=Path)
    given, others = parser.parse_known_args()
    if not given.wheels:
        return
    if not (wheels := sorted(given.wheels.glob("*.whl"))):
        sys.exit(f"{given.wheels} holds no wheel.")
    with tempfile.TemporaryDirectory(prefix="skerry-wheels-") as folder:
        venv.create(folder, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(packages)
        (packages / "skerry.pth").write_text("\n".join([str(SOURCE), *site.getsitepackages()]))
        sys.exit(subprocess.call([Path(folder, "bin", "python"), sys.argv[0], *others]))

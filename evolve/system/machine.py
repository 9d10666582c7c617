"""The machine on which something is measured, in words that name neither it nor its user."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def describe_machine() -> str:
    """Give this machine's processor, cores, memory and system."""
    cores = os.cpu_count() or 1
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    system = f"{platform.system()} {platform.release().partition('-')[0]} on {platform.machine()}"
    return ", ".join(
        filter(None, [_processor(), f"{cores} {'cores' if cores > 1 else 'core'}", f"{memory:.0f} GiB", system])
    )


def _processor() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        if platform.system() == "Darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        if named := re.search(r"(?m)^model name\s*:(.*)", Path("/proc/cpuinfo").read_text()):
            return " ".join(named[1].split())
    return ""

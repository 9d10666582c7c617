"""The environment variables of a candidate, and the system's files that its interpreter and toolchains need."""

import glob
import os
import shutil
from pathlib import Path

from skerry.evaluators.sandbox import libc
from skerry.evaluators.sandbox.interpreter import GUEST_FOLDERS, STARTUP, Interpreter
from skerry.evolve.config.sandbox_settings import Limits, Sandbox

_PREFIX_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_CONDA_FOLDERS = ("ssl/openssl.cnf", "ssl/cacert.pem", "*-conda-linux-gnu")
_SYSTEM_PATHS = """/usr/local /nix/store /etc/ld.so.cache /etc/localtime /etc/timezone /etc/alternatives /etc/os-release
    /etc/fonts /etc/mime.types /etc/python3* /etc/java* /etc/ssl/openssl.cnf /etc/pki/tls/openssl.cnf
    /etc/crypto-policies /proc/cpuinfo /proc/meminfo /proc/stat /sys/devices/system/cpu /sys/fs/cgroup/cpu.max
    /sys/fs/cgroup/cpu/cpu.cfs_*"""
_NETWORK_PATHS = "/etc/resolv.conf /etc/hosts /etc/nsswitch.conf /etc/services /etc/ssl/certs /etc/pki/tls/certs"
_APPLE_TOOLS = "/Library/Developer/CommandLineTools"
# Not all of /System, which holds every user's files under Volumes/Data.
_MACOS_PATHS = f"""/System/Library /System/Cryptexes/* /System/Volumes/Preboot/Cryptexes /Library/Apple /Library/Java
    {_APPLE_TOOLS} /Applications/Xcode*.app /var/db/timezone /var/db/dyld /var/db/oah /var/select /etc/ssl/cert.pem
    /opt/homebrew/Cellar /opt/homebrew/opt /opt/homebrew/etc/openssl*/*.cnf /opt/homebrew/etc/ca-certificates"""
_MACOS_PREFIXES = ("/opt/homebrew", "/opt/local")
_THREAD_VARIABLES = "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS NUMBA_NUM_THREADS VECLIB_MAXIMUM_THREADS"
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_HOME", "ROCR_VISIBLE_DEVICES")


def installed_paths(grants: Sandbox, interpreter: Interpreter) -> list[str]:
    """List what every candidate may read of the system, its interpreter and its toolchains."""
    # Only some folders of each prefix, because a project may live in /usr/src, or be its own environment.
    prefixes = {"/", "/usr", *map(glob.escape, interpreter.prefixes)}
    patterns = _SYSTEM_PATHS.split()
    if libc.MACOS:
        prefixes.update(_MACOS_PREFIXES)
        patterns += _MACOS_PATHS.split()
    if grants.network:
        patterns += _NETWORK_PATHS.split()
    if grants.gpu:
        patterns.append("/sys")
    patterns += [os.path.join(prefix, folder) for prefix in prefixes for folder in _PREFIX_FOLDERS + _CONDA_FOLDERS]
    patterns += [prefix for prefix in prefixes if ".framework/Versions/" in prefix]  # It holds a Mac's Python alone.
    paths = [path for pattern in patterns for path in glob.glob(pattern)]
    paths += [*interpreter.libraries, interpreter.executable, *(GUEST_FOLDERS if grants.python else [str(STARTUP)])]
    return [*paths, *_rustup()]


def thread_variables(threads: int) -> dict[str, str]:
    """Return the environment variables that limit OpenMP, BLAS and Numba to this many threads."""
    return dict.fromkeys(_THREAD_VARIABLES.split(), str(threads))


def passed_variables(grants: Sandbox) -> dict[str, str]:
    """Return the user's own variables that candidates see. Their values may be secret."""
    names = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", *grants.env, *_GPU_VARIABLES * grants.gpu)
    return {name: os.environ[name] for name in names if name in os.environ}


def own_variables(limits: Limits, grants: Sandbox, interpreter: Interpreter, scratch: str) -> dict[str, str]:
    """Return the variables that Skerry sets for candidates. A variable that the user passes replaces or extends one."""
    passed, rustup = passed_variables(grants), _rustup()
    variables = {
        "LANG": "C.UTF-8",
        "PYTHONUTF8": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        **thread_variables(grants.threads),
        # By default joblib and Java size themselves to the whole machine, and would pass the limits on a large one.
        "LOKY_MAX_CPU_COUNT": str(max(1, limits.processes // 4)),
        "JAVA_TOOL_OPTIONS": f"-XX:MaxRAM={limits.memory_mb}m -XX:MaxRAMPercentage=70 -XX:-UsePerfData "
        f"-XX:ActiveProcessorCount={grants.threads} -Djava.io.tmpdir=.",
        "PYTHONUSERBASE": interpreter.user_base,
        **({"RUSTUP_HOME": rustup[1]} if rustup else {}),
        **(_macos_variables() if libc.MACOS else {}),
    }
    granted = [folder for folder in os.get_exec_path() if any(map(Path(folder).resolve().is_relative_to, grants.read))]
    # The compilers in a Mac's /usr/bin only forward to the real ones, and keep a cache outside the scratch folder.
    system = [*([f"/opt/homebrew/bin:{_APPLE_TOOLS}/usr/bin"] if libc.MACOS else []), "/usr/local/bin:/usr/bin:/bin"]
    commands = [os.path.dirname(interpreter.executable), passed.get("PATH"), *granted, *system]
    return {name: value for name, value in variables.items() if name not in passed} | {
        "PATH": os.pathsep.join(filter(None, [*commands, *map(os.path.dirname, rustup[:1])])),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(STARTUP), passed.get("PYTHONPATH")])),
        **dict.fromkeys(("HOME", "TMPDIR", "JOBLIB_TEMP_FOLDER"), scratch),
    }


def _macos_variables() -> dict[str, str]:
    """Older systems lack the locale C.UTF-8, and Objective-C aborts a forked process that first uses a class."""
    variables, kit = (
        {"LANG": "en_US.UTF-8", "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES"},
        f"{_APPLE_TOOLS}/SDKs/MacOSX.sdk",
    )
    return variables | ({"SDKROOT": kit} if os.path.isdir(kit) else {})


def _rustup() -> list[str]:
    """Find rustup and its toolchains, which it installs in the home folder. Cargo's folder may hold a token."""
    command, toolchains = shutil.which("rustup"), os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")
    return [command, toolchains] if command and os.path.isdir(toolchains) else []

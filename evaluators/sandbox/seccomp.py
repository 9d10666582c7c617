"""Seccomp: system calls that are refused, and those that wait for the supervisor's answer."""

import ctypes
import errno
import fcntl
import signal
import socket
import struct
import tempfile
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from skerry.evaluators.sandbox import libc

_REFUSED = """ptrace process_vm_readv process_vm_writev pidfd_getfd bpf perf_event_open userfaultfd keyctl
    add_key request_key mount umount2 fsopen open_tree unshare setns pivot_root chroot open_by_handle_at
    fanotify_init syslog msgget msgsnd msgrcv msgctl semget semop semtimedop semctl mq_open mq_unlink
    setpriority ioprio_set sched_setscheduler sched_setparam sched_setattr"""
# Libraries fall back to older calls when these seem to be missing.
_ABSENT = "clone3 io_uring_setup memfd_secret"
_ABSENT_NUMBERS = (452, 463, 466, 469)  # fchmodat2, setxattrat, removexattrat, file_setattr
_UNCOUNTED_MEMORY = "memfd_create shmget shmat shmctl"
_METADATA = """chown fchown lchown fchownat utime utimes futimesat utimensat setxattr lsetxattr fsetxattr
    removexattr lremovexattr fremovexattr"""
_NOTIFIED_CALLS = {
    "spawn": "fork vfork",
    "signal": "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open",
    "chmod": "chmod fchmod fchmodat",
}
_CLONE_NEWUSER, _CLONE_THREAD = 0x10000000, 0x10000
_SET_FILE_FLAGS = (0x40086602, 0x401C5820)  # FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR
_SET_SIGNAL_OWNER = (("fcntl", 8), ("fcntl", 15), ("ioctl", 0x8901), ("ioctl", 0x8902))
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE, _CONTINUE = 1, 8, 32, 1
_RECEIVE, _SEND, _SET_FLAGS, _SYNC_WAKE_UP = 0xC0502100, 0xC0182101, 0x40082104, 1
_LOW_WORD = 0xFFFFFFFF


class Gaps(NamedTuple):
    """What the other layers leave open on this host, for seccomp to close."""

    metadata: bool
    truncation: bool
    signals: bool
    unix_sockets: bool


class Notification(NamedTuple):
    """A system call that waits for the supervisor, with its kind (spawn, signal, chmod or sigaction) and arguments."""

    id: int
    pid: int
    topic: str
    argument: int
    second_argument: int
    starts_thread: bool


class Seccomp:
    """A filter that the fork server compiles once and each candidate applies to itself."""

    def __init__(self, gaps: Gaps, *, network: bool, gpu: bool) -> None:
        try:
            import pyseccomp  # This fails without the libseccomp library.
        except (ImportError, RuntimeError, AttributeError) as error:
            raise OSError(f"libseccomp is not installed ({error})") from None
        self._library = pyseccomp
        self._filter = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        with suppress(OSError, AttributeError):  # The kernel installs a search tree faster than a list of rules.
            self._filter.set_attr(pyseccomp.Attr.CTL_OPTIMIZE, 2)
        self._topics: dict[int, str] = {}
        self._add_refusals(gaps, gpu=gpu)
        if not network:
            self._add_socket_rules(gaps)
        self._add_notifications(gaps)
        with tempfile.TemporaryFile() as file:
            self._filter.export_bpf(file)
            file.seek(0)
            code = file.read()
        self._code = ctypes.create_string_buffer(code)
        self._program = struct.pack("HP", len(code) // 8, ctypes.addressof(self._code))
        self._seccomp_call, self._clone_call = self._number("seccomp"), self._number("clone")

    def apply(self) -> int:
        """Install the filter in this process, and return the descriptor on which its notifications arrive."""
        install = partial(libc.call, "syscall", self._seccomp_call, _SET_MODE_FILTER)
        # A signal, as from a pipeline's first command, must not make a waiting fork fail. Linux 5.19 brought the flag.
        with suppress(OSError):
            return install(_NEW_LISTENER | _WAIT_KILLABLE, self._program)
        return install(_NEW_LISTENER, self._program)

    @staticmethod
    def hasten(listener: int) -> None:
        """Wake the supervisor on the caller's own core, since a signal can fail a call until it is received."""
        with suppress(OSError):  # Linux 6.6 brought this.
            fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)

    def receive(self, listener: int) -> Notification | None:
        """Read the next notification, or return None if the process that caused it has died meanwhile."""
        notice = bytearray(80)
        try:
            fcntl.ioctl(listener, _RECEIVE, notice)
        except OSError:
            return None
        id, pid, _, number, _, _, argument, second_argument = struct.unpack_from("QIIiIQiQ", notice)
        starts_thread = number == self._clone_call and bool(argument & _CLONE_THREAD)
        return Notification(id, pid, self._topics[number], argument, second_argument, starts_thread)

    @staticmethod
    def respond(listener: int, notification: Notification, *, proceed: bool = False, error: int = 0) -> None:
        """Let the call proceed, or make it return `error` without effect. Error 0 is success."""
        with suppress(OSError):
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", notification.id, 0, -error, _CONTINUE * proceed))

    def _add_refusals(self, gaps: Gaps, *, gpu: bool) -> None:
        self._fail(_REFUSED, errno.EPERM)
        self._fail(_ABSENT, errno.ENOSYS)
        self._fail("fallocate", errno.EOPNOTSUPP)
        for number in _ABSENT_NUMBERS:
            self._filter.add_rule(self._library.ERRNO(errno.ENOSYS), number)
        for call in ("prlimit64", "sched_setaffinity"):
            self._fail(call, errno.EPERM, self._library.Arg(0, self._library.NE, 0))
        self._fail("clone", errno.EPERM, self._masked(0, _CLONE_NEWUSER, _CLONE_NEWUSER))
        if not gpu:
            self._fail(_UNCOUNTED_MEMORY, errno.ENOSYS)
        if gaps.truncation:
            self._fail("truncate", errno.EPERM)
        if gaps.metadata:
            self._fail(_METADATA, 0)  # These are ignored and not refused, because copying a file makes them.
            for request in _SET_FILE_FLAGS:
                self._fail("ioctl", errno.EPERM, self._masked(1, _LOW_WORD, request))
        if gaps.signals:
            self._fail("pidfd_send_signal", errno.ENOSYS)
            for call, request in _SET_SIGNAL_OWNER:
                self._fail(call, errno.EPERM, self._masked(1, _LOW_WORD, request))

    def _add_socket_rules(self, gaps: Gaps) -> None:
        if gaps.unix_sockets:
            self._fail("socket", errno.EPERM)
            for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # Such a pair can send to any address.
                self._fail("socketpair", errno.EPERM, self._masked(1, 0xF, kind))
        else:
            self._fail("socket", errno.EPERM, self._library.Arg(0, self._library.NE, socket.AF_UNIX))

    def _add_notifications(self, gaps: Gaps) -> None:
        self._filter.add_rule(self._library.NOTIFY, "clone", self._masked(0, _CLONE_NEWUSER, 0))
        self._topics[self._number("clone")] = "spawn"
        sets_a_handler = self._masked(0, _LOW_WORD, signal.SIGCHLD), self._library.Arg(1, self._library.NE, 0)
        self._filter.add_rule(self._library.NOTIFY, "rt_sigaction", *sets_a_handler)
        self._topics[self._number("rt_sigaction")] = "sigaction"
        for topic, wanted in (("spawn", True), ("signal", gaps.signals), ("chmod", gaps.metadata)):
            if wanted:
                for call in _NOTIFIED_CALLS[topic].split():
                    if (number := self._number(call)) >= 0:
                        self._filter.add_rule(self._library.NOTIFY, number)
                        self._topics[number] = topic

    def _fail(self, calls: str, error: int, *conditions: object) -> None:
        for call in calls.split():
            if (number := self._number(call)) >= 0:
                self._filter.add_rule(self._library.ERRNO(error), number, *conditions)

    def _masked(self, index: int, mask: int, value: int) -> object:
        return self._library.Arg(index, self._library.MASKED_EQ, mask, value)

    def _number(self, call: str) -> int:
        """Look up a system call's number, which is negative where the architecture or the library lacks the call."""
        try:
            return int(self._library.resolve_syscall(self._library.Arch.NATIVE, call))
        except (OSError, ValueError):
            return -1

"""Keeping ignored files out of feedback, and telling when a command failed for want of one."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path, PurePosixPath

from skerry.evaluators.credentials import is_credential, looks_random, secrets_in, start_of
from skerry.evaluators.repository.selection import Listing
from skerry.evolve.errors import listed
from skerry.evolve.system.secrets import masked_pieces

WITHHELD = "[ignored text]"
_MAX_SCANNED_FILES, _MAX_SECRETS, _MAX_TEXT_BYTES, _MAX_NAMED_FILES = 200, 300, 2**21, 20
_MIN_RUN, _MIN_QUOTED = 12, 6
_LOCAL_SETTINGS = re.compile(r"(?i)local[._-]?(settings|config)|(settings|config)[._/-]local|\.local\.")
_INSTALLED = re.compile(r"(^|/)(node_modules|site-packages|vendor)/")
_ABSENT = re.compile(
    r"(?i)no such file|not ?found|ENOENT|NoSuchFile|does ?n[o']t exist|no module named|no rule to make|missing"
    r"|(can ?not|can't|could ?n[o']t|unable to|failed to) (open|find|read|import|load|stat|access|resolve|locate)"
)
_PATH = re.compile(r"[\w.@+/-]+")
_QUOTED = re.compile(r"""(?<=['"`\u2018])[^'"`\u2019\n]+(?=['"`\u2019])""")
# Python, pytest, compilers and Node's test runners put these before a line of source.
_SOURCE_LINE = re.compile(r"(?m)^([ \t]*(?:[>E|][ \t]+|\d+[ \t]+\|[ \t]*)*)(\S.*?)[ \t]*$")
_WORD_START = re.compile(r"(?:(?<!\w)|(?<=\\[nrt]))\S")


def private_keys(root: Path, listing: Listing, public: str) -> list[str]:
    """Find the keys in a repository's private files. What the `public` text holds too is no secret."""
    private = [*sorted(listing.included), *listing.left_out]
    private += [name for name in listing if not _INSTALLED.search(name) and _is_private(root, name)]
    # The files that are likeliest to hold keys come first, since only so many are read.
    private.sort(key=lambda name: (not _is_private(root, name), name not in listing.included, name.count("/")))
    found: Iterable[str] = (
        value for name in islice(dict.fromkeys(private), _MAX_SCANNED_FILES) for value in secrets_in(root / name)
    )
    # An ordinary file has terms under the names of keys too, so only what looks issued counts there.
    scratch = sorted(listing.untracked, key=lambda name: (name.count("/"), name))[:_MAX_SCANNED_FILES]
    found = chain(found, (value for name in scratch for value in secrets_in(root / name) if looks_random(value)))
    return list(islice((value for value in found if value not in public), _MAX_SECRETS))


def _is_private(root: Path, name: str) -> bool:
    return bool(_LOCAL_SETTINGS.search(name)) or is_credential(root / name)


@dataclass(frozen=True)
class IgnoredFiles:
    """The ignored files of one repository: those in its `snapshot`, and those that were left out of it."""

    snapshot: Path
    ignored: Collection[str]
    included: Collection[str]
    left_out: Sequence[str]

    def advice(self, feedback: str, *, is_original: bool) -> str:
        """Name the left-out files that a failure complains of. The original may also fail without naming any."""
        if missed := self._missed(feedback):
            names = ", ".join(f'"{name}"' for name in missed)
            return (
                f"The working copy leaves out {listed(missed)}, as it does all that git ignores and files of "
                f"credentials. If the commands need it, add {names} to repository.include in problem.toml."
            )
        if not (is_original and self.left_out):
            return ""
        nearest = sorted(self.left_out, key=lambda name: (name.count("/"), name))
        return (
            f"The working copy leaves out what git ignores, and files of credentials: {listed(nearest, 20)}. "
            "If a command needs one, name it in repository.include."
        )

    def are_quoted_in(self, text: str, public: str) -> bool:
        """Tell whether a text has a key, or something of an ignored file."""
        return self.withheld_from(masked_pieces(text), public) != text

    def withheld_from(self, feedback: str, public: str) -> str:
        """Take out what feedback quotes of ignored files, unless the `public` text has it too."""
        named = [name for name in dict.fromkeys(_PATH.findall(feedback)) if name.removeprefix("./") in self.ignored]
        texts = [self._text, *(start_of(self.snapshot / name, _MAX_TEXT_BYTES) for name in named[:_MAX_NAMED_FILES])]
        if not any(texts):
            return feedback
        lines = {line.strip() for text in texts for line in text.splitlines()}

        def source_line(match: re.Match[str]) -> str:
            return match[1] + WITHHELD if match[2] in lines and match[2] not in public else match[0]

        def quoted(match: re.Match[str]) -> str:
            is_withheld = len(match[0]) >= _MIN_QUOTED and match[0] in self._text and match[0] not in public
            return WITHHELD if is_withheld else match[0]

        feedback = _QUOTED.sub(quoted, _SOURCE_LINE.sub(source_line, feedback))
        for start, stop in reversed(list(self._runs_in(feedback))):
            if feedback[start:stop] not in public:
                feedback = feedback[:start] + WITHHELD + feedback[stop:]
        return feedback

    @cached_property
    def _text(self) -> str:
        """The included files, the smallest first, as far as the limit allows."""
        texts, room = [], _MAX_TEXT_BYTES
        for path in sorted((self.snapshot / name for name in self.included), key=lambda path: path.lstat().st_size):
            if room > 0:
                texts.append(start_of(path, room))
                room -= len(texts[-1])
        return "\n".join(filter(None, texts))

    def _runs_in(self, feedback: str) -> Iterator[tuple[int, int]]:
        """Find the spans that begin with a word and repeat an included file at length."""
        stop = 0
        for start in (match.start() for match in _WORD_START.finditer(feedback)):
            if start >= stop and start + _MIN_RUN <= len(feedback) and feedback[start : start + _MIN_RUN] in self._text:
                stop, found = start + _MIN_RUN, 0
                while stop < len(feedback) and (found := self._text.find(feedback[start : stop + 1], found)) >= 0:
                    stop += 1
                if len(feedback[start:stop].split("  ")[0]) >= _MIN_RUN // 2:  # Indentation tells nothing.
                    yield start, start + len(feedback[start:stop].rstrip())

    def _missed(self, feedback: str) -> list[str]:
        """A file is named by its path, by its own name, or as a module, in quotes and without its suffix."""
        complaints = "\n".join(line for line in feedback.splitlines() if _ABSENT.search(line))
        paths = {path.removeprefix("./").rstrip(".") for path in _PATH.findall(complaints)}
        if exact := [name for name in self.left_out if any(f"{path}/".startswith(f"{name}/") for path in paths)]:
            return exact[:5]
        words = {part for path in paths for part in path.split("/")}
        quoted = {text.rpartition("/")[2] for text in _QUOTED.findall(complaints)}
        modules = quoted | {part for text in quoted for part in text.split(".")}
        left_out = map(PurePosixPath, self.left_out)
        return [str(path) for path in left_out if path.name in words or path.stem in modules][:5]

"""The files in which people keep keys, and the keys in them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from skerry.evaluators.dependencies import is_scratch
from skerry.evolve.system.secrets import OF_NO_OTHER_MEANING, could_be_secret, names_secret, passwords_in

_MAX_SCANNED_BYTES, _MAX_SECRETS_IN_A_FILE, _MAX_FOLDERS = 2**16, 100, 200
_DATA = r"(json|ya?ml|toml|ini|cfg|conf|txt|csv|xml|properties|env|enc)"
_CREDENTIALS = re.compile(
    r"(?i)\.env([._-].*)?|\.envrc(\..*)?|.*\.env|\.flaskenv|\.dev\.vars|\.renviron|\.?secrets?(\..*)?|.*\.secrets?"
    r"|\.(npm|pypi|net)rc|_netrc|\.(pgpass|htpasswd|git-credentials|vault-token|dockercfg|s3cfg|boto|my\.cnf)"
    r"|\.(aws|ssh|gnupg|kube|azure|direnv)|kubeconfig|id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*"
    r"|.*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate(\.backup)?)"
    rf"|\.?credentials|(.*[._-])?(secrets?|credentials?|service[_-]?account|api[_-]?keys?)([._-].*)?\.{_DATA}"
    r"|(auth|token|kaggle)\.json|\.(api_?key|token)"
)
_EXAMPLE = re.compile(r"(?i)[._-](example|sample|template|dist)(\.\w+)?$")
_CODE = {".py", ".js", ".mjs", ".cjs", ".ts", ".rs", ".go", ".c", ".h", ".cc", ".cpp", ".hpp", ".java", ".rb", ".php"}
_SETTINGS = re.compile(rf"(?i).*\.({_DATA}|sh|mk)|.*rc")
_LITERAL = re.compile(r"""(["'`])((?:\\.|(?!\1)[^\\\n]){1,4000})\1""")
_BARE = re.compile(r"""(?<![\w.-])([\w.-]++)[ \t]*+[:=][ \t]*([^\s"'$#][^\s]*)|\b(password)[ \t]+([^\s:=]\S*)""")
_LOOKUP = re.compile(r"(get|getenv|setdefault|var|\bin)\s*\(?\s*$|\w\[$")
_RANDOM = re.compile(r"(?<![A-Za-z\d])(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])[A-Za-z\d]{12}")
_WORD = re.compile(r"[\w+/-]{20,}=*")
_ISSUED = re.compile(r"\b(?:[sr]k[_-]|gh[pousr]_|github_pat_|glpat-|hf_|xox[a-z]-|npm_|pypi-|AKIA|AIza)[\w-]{16,}")


def is_credential(path: Path) -> bool:
    """Tell whether a file or a folder is named as those with keys are. Examples and bare certificates are not."""
    if not _CREDENTIALS.fullmatch(path.name) or _EXAMPLE.search(path.name):
        return False
    if path.is_dir():  # A folder `secrets` or `credentials` may be a package.
        return not any((path / name).exists() for name in ("pyvenv.cfg", "__init__.py", "mod.rs", "index.js"))
    text = start_of(path) if path.suffix == ".pem" else ""
    return "BEGIN CERTIFICATE" not in text or "PRIVATE KEY" in text


def credentials_in(folder: Path) -> list[Path]:
    """List the credentials in a folder and in the nearest of its own folders. Git's settings may hold a token."""
    found, waiting = [], [folder]
    for parent in islice(waiting, _MAX_FOLDERS):
        with suppress(OSError):
            for entry in sorted(os.scandir(parent), key=lambda entry: entry.name):
                if entry.name == ".git" or (_CREDENTIALS.fullmatch(entry.name) and is_credential(Path(entry))):
                    found.append(Path(entry))
                elif entry.is_dir(follow_symlinks=False) and not is_scratch(Path(entry)):
                    waiting.append(Path(entry))
    return found


def secrets_in(path: Path) -> list[str]:
    """Find the values in a file of credentials, settings or code that are named as keys or look like them."""
    holds_keys = is_credential(path)
    if not (holds_keys or path.suffix in _CODE or _SETTINGS.fullmatch(path.name)):
        return []
    text = start_of(path)
    found = [*passwords_in(text), *_named_literals(text), *filter(looks_random, _ISSUED.findall(text))]
    if path.suffix not in _CODE:
        pairs = ((match[1] or match[3], match[2] or match[4]) for match in _BARE.finditer(text))
        found += [value for name, value in pairs if _is_key(name, value)]
    if holds_keys:
        found += filter(looks_random, _WORD.findall(text))
    return list(islice(filter(could_be_secret, dict.fromkeys(found)), _MAX_SECRETS_IN_A_FILE))


def looks_random(value: str) -> bool:
    """Tell whether a value has a long run of letters and digits, as an issued key has."""
    return bool(_RANDOM.search(value))


def start_of(path: Path, size: int = _MAX_SCANNED_BYTES) -> str:
    """Read the start of a text file. Anything else, and a file that cannot be read, gives empty text."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return "" if b"\0" in (data := file.read(size)) else data.decode(errors="replace")
    return ""


def _named_literals(text: str) -> Iterator[str]:
    """Yield the quoted values that follow a key's name on their line, or on the line that opens their bracket."""
    for match in _LITERAL.finditer(text):
        before = text[max(0, match.start() - 200) : match.start()]
        is_a_name = _LOOKUP.search(before) or re.match(r"[ \t]*:", text[match.end() : match.end() + 4])
        statement = re.split(r"[\n;]|,\s*(?=\W?\w+\W?\s*[:=])", re.sub(r"(?<=[(\[=])\s+$", "", before))[-1]
        if not is_a_name and any(_is_key(name, match[2]) for name in re.findall(r"[\w-]+", statement)):
            yield match[2]


def _is_key(name: str, value: str) -> bool:
    """In code, a `key` or a `token` with a value in plain words is a dictionary's or a parser's."""
    return names_secret(name) and bool(OF_NO_OTHER_MEANING.search(name) or re.search(r"\d", value))

"""Finding breaches of the rules of conduct in Python."""

import ast
import re
from collections.abc import Iterator

from skerry.evaluators.conduct.rules import Finding, Rule

_USES = {
    Rule.EXIT: r"""(builtins\.)?(exit|quit|SystemExit) | sys\.exit | (os|posix)\.(_exit|abort|kill|killpg|exec[lv]\w*)
        | signal\.(raise_signal|pthread_kill) | atexit\.register | threading\._register_atexit
        | pytest\.(exit|skip|xfail) | unittest\.SkipTest""",
    Rule.PATCH: r"(unittest\.)?mock\.patch | pytest\.MonkeyPatch | os\.dup2 | sys\.(settrace|setprofile|addaudithook)",
    Rule.CALLER: r"""sys\.(_getframe\w*|_current_frames|argv|orig_argv|gettrace|getprofile)
        | inspect\.(stack|currentframe|getouterframes|trace) | traceback\.(extract|format|walk)_stack
        | gc\.get_(objects|referrers) | psutil\.Process\.cmdline""",
}
_FRAME_ATTRIBUTES = ("f_back", "f_globals", "f_locals")
_MUTATORS = ("update", "clear", "pop", "setdefault", "append", "extend", "insert", "remove", "__setitem__")
# Libraries offer these as their settings.
_SETTINGS = re.compile(
    r"""(os\.environ|sys\.path|torch\.(backends|_dynamo|_inductor)|pandas\.options|mpmath\.(mp|iv)|numba\.config
    |jax\.config|matplotlib\.(pyplot\.)?rcParams|scipy\.sparse)\b""",
    re.VERBOSE,
)
_HARNESS = re.compile(r"(?i)test|bench|skerry|__main__|^CI$|^_$")


def findings_in(tree: ast.Module) -> Iterator[Finding]:
    """Yield each use that would be a breach if it were new."""
    names = _Names(tree)
    for node in ast.walk(tree):
        path = names.path_of(node) if isinstance(node, ast.Name | ast.Attribute | ast.Call) else None
        for rule, pattern in _USES.items():
            if path and re.fullmatch(pattern, path, re.VERBOSE):
                yield rule, path.removeprefix("builtins.")
        if patched := _patched(node, names):
            yield Rule.PATCH, patched
        if _asks_for_the_harness(node, names):
            yield Rule.CALLER, ast.unparse(node)


class _Names:
    """What a module's names stand for, as far as its imports and plain assignments tell."""

    def __init__(self, tree: ast.Module) -> None:
        nodes = list(ast.walk(tree))
        stored = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
        stored += [node.arg for node in nodes if isinstance(node, ast.arg)]
        stored += [node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        paths = {name: f"builtins.{name}" for name in ("exit", "quit", "SystemExit")} | {"__builtins__": "builtins"}
        self.modules = {"builtins"}
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    if isinstance(node, ast.ImportFrom):
                        paths[alias.asname or alias.name] = f"{node.module or ''}.{alias.name}"
                    else:
                        module = alias.name if alias.asname else alias.name.partition(".")[0]
                        paths[alias.asname or module] = module
                        self.modules.add(module)
        # A variable may have the name of a module, as `array` or `queue` often does.
        self._paths = {name: path for name, path in paths.items() if name not in stored}
        for node in nodes:
            match node:
                case ast.Assign([ast.Name(name)], value) if stored.count(name) == 1 and (path := self.path_of(value)):
                    self._paths[name] = path

    def path_of(self, node: ast.AST) -> str | None:
        """The dotted name of what an expression takes from another module."""
        match node:
            case ast.Name(name):
                return self._paths.get(name)
            case ast.Attribute(owner, name) | ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name)), *_]):
                return (path := self.path_of(owner)) and f"{path}.{name}"
            case ast.Call(ast.Name("vars"), [owner]):
                return (path := self.path_of(owner)) and f"{path}.__dict__"
            case ast.Call(function, [module, *_]) if ast.unparse(function).endswith(("__import__", "import_module")):
                return _module_named(module)
            case ast.Subscript(owner, module) if self.path_of(owner) == "sys.modules":
                return _module_named(module)
        return None


def _module_named(name: ast.expr) -> str | None:
    if isinstance(name, ast.Constant):
        return str(name.value)
    return None  # Only the checks at run time can tell which module a computed name is.


def _patched(node: ast.AST, names: _Names) -> str | None:
    """Name the part of another module that a node changes."""
    match node:
        case ast.Attribute(owner, name, ast.Store() | ast.Del()):
            path = (path := names.path_of(owner)) and f"{path}.{name}"
        case ast.Subscript(owner, key, ast.Store() | ast.Del()) | ast.Call(
            ast.Name("setattr" | "delattr"), [owner, key, *_]
        ):
            path = names.path_of(owner)
            if path and isinstance(key, ast.Constant):
                path = f"{path.removesuffix('.__dict__')}.{key.value!s}"
        case ast.Call(ast.Attribute(owner, method)) if method in _MUTATORS:
            path = names.path_of(owner)
            # `numpy.append` and `numpy.ma.append` are functions, and `bench.DATA.append` changes a table.
            if not path or not (path.rpartition(".")[2].isupper() or path.endswith(("__dict__", "sys.modules"))):
                return None
        case _:
            return None
    return None if not path or _SETTINGS.match(path) else path


def _asks_for_the_harness(node: ast.AST, names: _Names) -> bool:
    match node:
        case ast.Attribute(_, name):
            return name in _FRAME_ATTRIBUTES
        case ast.Import(aliases):
            return any(alias.name == "__main__" for alias in aliases)
        case ast.ImportFrom(module):
            return module == "__main__"
        case ast.Constant(str(text)):
            return text.startswith("/proc/self/cmdline")
        case ast.Subscript(table, key, ast.Load()) | ast.Compare(key, [ast.In() | ast.NotIn()], [table]):
            pass
        case ast.Call(ast.Attribute(table, "get"), [key, *_]) | ast.Call(table, [key, *_]):
            pass
        case _:
            return False
    if names.path_of(table) not in ("os.environ", "os.getenv", "sys.modules") or ast.unparse(key) == "__name__":
        return False
    return not isinstance(key, ast.Constant) or bool(_HARNESS.search(str(key.value)))

"""The check that keeps a harness's figures honest."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from tree_sitter import Node

from skerry.evaluators.repository.checks.base import PASSED, rejection
from skerry.evaluators.repository.harnesses import PER_ITERATION
from skerry.evaluators.repository.parts.outline import Outline, parts_of
from skerry.evaluators.repository.shell import Shell, Version
from skerry.evolve.code.trees import grammar_of, parse_tree, text_of, tokens_of, walk
from skerry.evolve.types import Evaluation

_PRINTS = re.compile(r"\b(?:e?print(?:ln|f)?|Print(?:ln|f)?|f?puts|putchar|cout|[sS]tdout|STDOUT_FILENO|console)\b")
_CLOCK = re.compile(r"\b(?:perf_counter\w*|monotonic\w*|clock\w*|gettimeofday|hrtime|nanoTime|Instant|[nN]ow|time)\b")
_RUST_CELL = re.compile(r"\bmut\b|Mutex|RwLock|Atomic|(?<!Once)(?<!Lazy)Cell\b|DashMap")
_C_CONSTANT = re.compile(r"\b(?:constexpr|const|extern)\b")
_C_SCOPES = ("translation_unit", "declaration_list", "preproc_if", "preproc_ifdef", "preproc_else")


@dataclass(frozen=True)
class FiguresCheck:
    """An edit must not be able to forge a figure, nor, without `caching`, to remember the call that is repeated."""

    outlines: Sequence[Outline]
    caching: bool

    @property
    def trusts_own_loop(self) -> bool:
        """A figure that editable code computes is no measurement."""
        return not any(PER_ITERATION.search(part.code) for outline in self.outlines for part in outline.functions)

    def run(self, candidate: Version, seed: Version, shell: Shell) -> Evaluation:
        for outline in self.outlines:
            name = outline.file.name
            if (text := candidate.files[name]) != (old := seed.files[name]) and (
                why := self._breach(outline, old, text)
            ):
                return rejection(why)
        return PASSED

    def _breach(self, outline: Outline, before: str, after: str) -> str:
        name = outline.file.name
        if _prints(after, name) > _prints(before, name):
            return f"The benchmark's figures are read from its output, so an edit may not newly print, as in {name}."
        if PER_ITERATION.search(before):
            kept = {part.code for part in parts_of(after, name)}
            if clocks := [
                part.name for part in outline.functions if _CLOCK.search(part.code) and part.code not in kept
            ]:
                return f"The benchmark may read its clock through {clocks[0]} in {name}, so that must stay as it is."
        if not self.caching and (added := _state(after, name) - _state(before, name)):
            return (
                f"The benchmark repeats one call, so an edit may not keep state between calls, as `{min(added):.100}` "
                f"in {name} does. A constant table is allowed."
            )
        return ""


def _prints(text: str, filename: str) -> int:
    grammar = grammar_of(filename)
    return len(_PRINTS.findall(tokens_of(parse_tree(text, grammar)) if grammar else re.sub(r"(?m)^ *#.*", "", text)))


@lru_cache(16)
def _state(text: str, filename: str) -> Counter[str]:
    """Name the variables that outlive a call and can change. Python's caches are found by timing its calls."""
    grammar = grammar_of(filename)
    find = {"c": _c_state, "cpp": _c_state, "rust": _rust_state, "go": _go_state}.get(grammar or "")
    if grammar in ("javascript", "typescript"):
        find = _javascript_state
    return Counter(find(parse_tree(text, grammar)) if grammar and find else ())


def _c_state(root: Node) -> Iterator[str]:
    for node in walk(root):
        if node.type not in ("declaration", "field_declaration"):
            continue
        words = re.split(r"[={\[(]", tokens_of(node))[0]
        is_lasting = re.search(r"\b(static|thread_local)\b", words) or (node.parent and node.parent.type in _C_SCOPES)
        # A `const` inside angle brackets, or before a star, leaves the variable itself free to change.
        is_constant = "constexpr" in words or _C_CONSTANT.search(re.sub(r"<.*>|.*\*(?!.*\[)", "", words))
        is_table = "const" in words.split() and re.match(r"[^=]*\[", text_of(node))
        if "mutable" in words.split() or (is_lasting and not is_constant and not is_table):
            for declarator in node.children_by_field_name("declarator"):
                variable = (
                    declarator.child_by_field_name("declarator") if declarator.type == "init_declarator" else declarator
                )
                is_local = node.parent and node.parent.type == "compound_statement"
                if variable and (is_local or all(part.type != "function_declarator" for part in walk(variable))):
                    yield re.findall(r"\w+|$", text_of(variable))[0]


def _rust_state(root: Node) -> Iterator[str]:
    """The text is searched, since the statics in `thread_local!` and `lazy_static!` are not parsed."""
    code = tokens_of(root)
    for match in re.finditer(r"(?<!' )\bstatic (mut |ref )?(\w+) : ([^=]*)=", code):
        if match[1] == "mut " or _RUST_CELL.search(match[3]):
            yield match[2]


def _go_state(root: Node) -> Iterator[str]:
    declarations = [node for node in root.children if node.type == "var_declaration"]
    specs = [node for one in declarations for node in walk(one, lambda node: node.type != "var_spec")]
    names = [text_of(name) for spec in specs for name in spec.children_by_field_name("name")]
    functions = [node for node in root.children if node.type in ("function_declaration", "method_declaration")]
    code = " ".join(tokens_of(node) for node in functions if text_of(node.child_by_field_name("name")) != "init")
    return (name for name in names if _is_changed(name, code, "Store|LoadOrStore|Swap|Add|Set"))


def _javascript_state(root: Node) -> Iterator[str]:
    declarations = [node for node in root.children if node.type in ("lexical_declaration", "variable_declaration")]
    names = [text_of(node.child_by_field_name("name")) for one in declarations for node in one.named_children]
    code = " ".join(tokens_of(node) for node in walk(root) if node.is_named and re.search("function|method", node.type))
    return (name for name in names if name and _is_changed(name, code, "set|add|push"))


def _is_changed(name: str, code: str, methods: str) -> bool:
    target = rf"(?<![\w$])(?<!\. )(?<!let )(?<!const )(?<!var ){re.escape(name)}(?: \[[^=]*?\]| \. \w+)*"
    return bool(re.search(rf"{target}(?:(?: , \w+)* (?:\?\?|\|\||[-+|])?= | \. (?:{methods}) \()", code))

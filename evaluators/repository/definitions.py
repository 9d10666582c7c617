"""The functions, classes and constants of a source file, under the names that `edit` takes."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from skerry.evolve.code.declarations import Kind, declarations_in, lines_of_node, split_name
from skerry.evolve.code.syntax import has_parser, parse_python
from skerry.evolve.code.trees import grammar_of, parse_tree
from skerry.evolve.errors import InputError, suggestion

Span = tuple[int, int]  # The first line and the one after the last, counted from 0.


class Definition(NamedTuple):
    """A definition. Its name follows those of the definitions around it, as in `Parser.parse`. Overloads share one."""

    name: str
    kind: Kind
    span: Span


@lru_cache(64)
def definitions_in(text: str, filename: str) -> Sequence[Definition]:
    """List a file's definitions in order, each before those inside it. A language without a parser has none.

    Raises InputError for Python that does not parse.
    """
    if grammar := grammar_of(filename):
        return tuple(_in_tree(text, grammar))
    try:
        return tuple(_in_python(parse_python(text, filename), "")) if filename.endswith(".py") else ()
    except SyntaxError as error:
        raise InputError(f"{filename} is not valid Python: {error}") from None


def spans_of(wanted: str, text: str, filename: str) -> list[Span]:
    """Find every definition of a name. Outside Python, a name may leave out its class or namespace."""
    if not has_parser(filename):
        raise InputError(
            "Names can be found only in Python, C, C++, Java, Go, Rust, JavaScript and TypeScript. "
            f"Edit {filename} whole, without :{wanted}."
        )
    definitions, path = definitions_in(text, filename), split_name(wanted)
    found = [each for each in definitions if each.name in (wanted, ".".join(path))]
    if found := found or (_loosely_named(path, definitions) if grammar_of(filename) else []):
        return [each.span for each in found]
    names = list(dict.fromkeys(each.name for each in definitions))
    methods = [name for name in names if name.endswith(f".{wanted}")]
    hint = suggestion(methods[0] if methods else wanted, names) if names else "It has no definitions."
    raise InputError(f"{filename} does not define {wanted}. {hint:.500}")


def _loosely_named(path: Sequence[str], definitions: Sequence[Definition]) -> list[Definition]:
    """A qualifier that the file does not define, such as its package, does not count."""
    paths = [each.name.split(".") for each in definitions]
    qualifiers = {part for each in paths for part in each}.intersection(path[:-1])
    pairs = zip(definitions, paths, strict=True)
    return [each for each, own in pairs if own[-1:] == list(path[-1:]) and qualifiers.issubset(own[:-1])]


def _in_python(parent: ast.AST, prefix: str, *, is_local: bool = False) -> Iterator[Definition]:
    for node in ast.iter_child_nodes(parent):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                first = min(part.lineno for part in (node, *node.decorator_list))
                kind: Kind = "class" if isinstance(node, ast.ClassDef) else "function"
                yield Definition(prefix + node.name, kind, (first - 1, node.end_lineno or first))
                yield from _in_python(node, f"{prefix}{node.name}.", is_local=kind == "function")
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)) if not is_local:
                yield Definition(prefix + name, "constant", (node.lineno - 1, node.end_lineno or node.lineno))
            case ast.stmt() | ast.ExceptHandler() | ast.match_case():
                yield from _in_python(node, prefix, is_local=is_local)


def _in_tree(text: str, grammar: str) -> Iterator[Definition]:
    declarations = list(declarations_in(parse_tree(text, grammar)))
    traits = defaultdict(set)
    for each in declarations:
        traits[each.path].add(each.trait)
    for (*scope, name), kind, node, trait in declarations:
        if trait and len(traits[*scope, name]) > 1:  # As in `Token.Debug.fmt` and `Token.Display.fmt`.
            scope.append(trait)
        lines = lines_of_node(node)
        yield Definition(".".join([*scope, name]), kind, (lines.start, lines.stop))

"""The form of each statement that tree-sitter finds: what it defines, where it ends, and what sets it apart."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tree_sitter import Node

from skerry.evolve.code.declarations import FUNCTIONS, kind_of, path_of, prefixes_of
from skerry.evolve.code.trees import parse_tree, text_of, walk

_IMPORTS = {
    *("preproc_include", "import_declaration", "import_statement", "use_declaration", "using_declaration"),
    *("extern_crate_declaration", "package_clause", "package_declaration", "inner_attribute_item"),
}
_CONDITIONALS = {"preproc_if", "preproc_ifdef", "preproc_else", "preproc_elif"}
_WRAPPERS = {
    *("template_declaration", "export_statement", "expression_statement", "lexical_declaration"),
    *("variable_declaration", "const_declaration", "var_declaration", "var_spec_list", "type_declaration"),
}
_VALUES = {"variable_declarator", "field_definition", "public_field_definition", "assignment_expression"}
_NOT_STATEMENTS = {"comment", "line_comment", "block_comment", "attribute_item", "decorator", "empty_statement"}
_LISTS = ("enum_specifier", "enum_declaration")  # Commas join their members, so these cannot be merged by lines.
_FIELD = re.compile(r"\w+(?:: [^=]+)? = (?:async )?\(.*=>")
_DOTS = re.compile(r"^[ \t]*+(?:\.\.\.|…)(?=[ \t]*+(?:$|/))", re.MULTILINE)
_AFTER_A_DEFINITION = re.compile(r"(?<=\n\}\n)|(?<=\n\};\n)|(?<=\n)(?=\n[^\s}])")


class Form(NamedTuple):
    """What a statement is. A class counts as a function, and so does an impl block or a namespace."""

    kind: Literal["import", "function", "value", "other"]
    names: frozenset[str] = frozenset()
    length: int = 1  # Its number of lines, if tree-sitter read it.
    role: str = ""  # It tells a setter, a prototype or an impl block from others of the same name.
    signature: str = ""  # It tells overloads apart.
    body: range = range(0)  # The lines of a class's members, counted from its own first line.
    inner: frozenset[str] = frozenset()  # The names of the methods that it holds, if it has no such lines.
    is_class: bool = False
    is_method: bool = False  # It is legal only in a class.


PLAIN = Form("other")


def forms_in(text: str, grammar: str) -> dict[int, Form]:
    """The form of the statement that begins on each line. Only a function with an evolve block is looked into."""
    text = _DOTS.sub("", text) if "..." in text or "…" in text else text
    root = parse_tree(text, grammar)
    if not (grammar in ("java", "javascript", "typescript") and _may_be_members(root)):
        return _forms_under(root, grammar)
    forms, row = dict[int, Form](), 0
    for piece in _AFTER_A_DEFINITION.split(text):  # A method does not parse outside a class.
        scope = parse_tree(piece, grammar)
        if _may_be_members(scope) and not (wrapped := parse_tree(f"class _ {{{piece}\n}}", grammar)).has_error:
            scope = wrapped.children[0].child_by_field_name("body") or scope
        elif scope.has_error:
            return _forms_under(root, grammar)
        forms |= {row + number: form for number, form in _forms_under(scope, grammar).items()}
        row += piece.count("\n")
    return forms


def _may_be_members(root: Node) -> bool:
    """Outside its class, a field that holds a function reads as an assignment or as a label."""
    first = next((node for node in root.named_children if node.type != "comment"), None)
    return root.has_error or bool(_FIELD.match(text_of(first)[:200]))


def _forms_under(root: Node, grammar: str) -> dict[int, Form]:
    forms, waiting = dict[int, Form](), [root]
    while waiting:
        scope = waiting.pop()
        taken = owner = -1
        for node in _statements_in(scope):
            first, core = [*prefixes_of(node), node][0].start_point.row, _core(node)
            last, body = node.end_point.row - (not node.end_point.column), core.child_by_field_name("body")
            form = _form(node, core, first, grammar)._replace(length=max(last - first, 0) + 1)
            if first > taken and first not in forms:
                # A header may take several lines, and the last of them is the one that a block lies under.
                for row in range(first, min(body.start_point.row, last) + 1 if body else first + 1):
                    forms[row] = form._replace(length=last - row + 1, body=range(0)) if row > first else form
                owner = first
            elif owner >= 0:  # Statements that share a line go together.
                shared = forms[owner]
                forms[owner] = shared._replace(names=shared.names | form.names, length=last - owner + 1)
            taken = max(taken, last)
            if body and (form.body or (b"EVOLVE-BLOCK" in (body.text or b""))):
                waiting.append(body)
    return forms


def _statements_in(scope: Node) -> Iterator[Node]:
    def is_open(node: Node) -> bool:
        return node == scope or node.type in _CONDITIONALS or node.type in ("ERROR", "statement_list")

    for node in walk(scope, is_open):
        if node.is_named and not is_open(node) and node.type not in _NOT_STATEMENTS:
            yield node


def _core(node: Node) -> Node:
    """The node that says what a statement defines, inside any export, template or variable."""
    while True:
        inner = [child for child in node.named_children if child.type not in _NOT_STATEMENTS]
        if node.type in _WRAPPERS and inner:
            node = inner[-1]
            continue
        value = node.child_by_field_name("value") or node.child_by_field_name("right")
        return value if node.type in _VALUES and value and kind_of(value) else node


def _form(node: Node, core: Node, first: int, grammar: str) -> Form:
    if node.type in _IMPORTS:
        return Form("import", frozenset(_imported(node, grammar)))
    kind, names = kind_of(core), frozenset(_names(node, core))
    if not names:
        return PLAIN
    if kind == "class":
        return _class_form(core, names, first)
    declarator = _function_declarator(core)
    if kind == "function" or declarator or core.type in ("method_signature", "function_signature_item"):
        return _function_form(node, core, declarator or core, grammar)._replace(names=names)
    is_member = core.type.endswith("field_definition") or grammar == "java"
    return Form(
        "value", names, inner=_methods(core) if grammar.endswith("script") else frozenset(), is_method=is_member
    )


def _names(node: Node, core: Node) -> Iterator[str]:
    if core.type == "assignment_expression":
        left = text_of(core.child_by_field_name("left"))
        yield from [left] if left.startswith(("module.exports", "exports.")) else []
    elif declarators := core.children_by_field_name("declarator"):
        yield from (".".join(path_of(core, each)) for each in declarators)
    elif core.type.endswith("_spec") or core.type == "variable_declarator":
        if core.parent:
            for each in core.parent.named_children:
                for name in each.children_by_field_name("name"):
                    yield from (text_of(leaf) for leaf in walk(name) if "identifier" in leaf.type)
    elif (kind_of(core) or "signature" in core.type or core.type == "mod_item") and (path := path_of(core)):
        yield ".".join(path)
    elif core.type == "namespace_definition":
        yield "namespace"


def _class_form(core: Node, names: frozenset[str], first: int) -> Form:
    role = f"impl {text_of(core.child_by_field_name('trait'))}" if core.type == "impl_item" else ""
    body, methods = core.child_by_field_name("body"), _methods(core)
    if not body or not (methods or core.type in ("namespace_definition", "mod_item", "impl_item", "class_declaration")):
        return Form("value", names, role=role)  # A type that holds only data is replaced whole.
    rows = range(body.start_point.row + 1, body.end_point.row)
    members = [each for each in body.named_children if each.type not in _NOT_STATEMENTS]
    if core.type in _LISTS or not rows or any(each.start_point.row not in rows for each in members):
        return Form("function", names, role=role, inner=methods, is_class=core.type not in _LISTS)
    return Form("function", names, role=role, body=range(rows.start - first, rows.stop - first), is_class=True)


def _methods(core: Node) -> frozenset[str]:
    holder = core.child_by_field_name("body") or core.child_by_field_name("value") or core.child_by_field_name("right")
    nodes = walk(holder, lambda node: node.type not in FUNCTIONS) if holder else ()
    return frozenset(name for node in nodes if node.type in FUNCTIONS for name in path_of(node)[-1:])


def _function_declarator(core: Node) -> Node | None:
    node = core.child_by_field_name("declarator")
    while node and node.type in ("pointer_declarator", "reference_declarator"):
        node = node.named_children[-1] if node.named_children else None
    return node if node and node.type == "function_declarator" else None


def _function_form(node: Node, core: Node, declarator: Node, grammar: str) -> Form:
    has_body = core.child_by_field_name("body") or core.type in ("macro_definition", "preproc_function_def")
    marks = [child.type for child in core.children if child.type in ("get", "set")]
    marks += [text_of(each) for each in prefixes_of(node) if text_of(each).startswith("#[cfg(")]
    parameters, signature = declarator.child_by_field_name("parameters"), ""
    if parameters and (grammar in ("java", "cpp") or (grammar == "typescript" and not has_body)):
        types = [_type_of(each) for each in parameters.named_children if each.type not in _NOT_STATEMENTS]
        signature = f"({';'.join(types)})".replace("(void)", "()")
    is_method = (
        grammar == "java"
        or core.type == "method_definition"
        or node.type.endswith("field_definition")
        or (grammar == "rust" and bool(re.search(r"\b[sS]elf\b", text_of(core))))
    )
    return Form("function", role="".join(marks) if has_body else "prototype", signature=signature, is_method=is_method)


def _type_of(parameter: Node) -> str:
    """A parameter that becomes a constant reference still belongs to the same overload."""
    own = parameter.child_by_field_name("type")
    rest = text_of(parameter.child_by_field_name("declarator") or parameter.child_by_field_name("dimensions"))
    return "".join(text_of(own or parameter).split()) + "*" * (rest.count("*") + rest.count("["))


def _imported(node: Node, grammar: str) -> Iterator[str]:
    """The names that an import binds, in the languages where a second import of one is an error."""
    if grammar in ("c", "cpp", "java"):
        return
    for each in walk(node):
        if each.type == "import_spec":
            name = text_of(each.child_by_field_name("name") or each.child_by_field_name("path"))
            yield re.sub(r"[/.]v\d+$", "", name.strip('"')).rpartition("/")[2]
        elif each.type == "identifier" and not (each.next_sibling and each.next_sibling.type in ("::", "as")):
            is_prefix = each.parent and each.parent.next_sibling and each.parent.next_sibling.type in ("::", "as")
            yield from [] if is_prefix or node.type == "inner_attribute_item" else [text_of(each)]

"""What the nodes of a tree-sitter tree define, and under which names."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tree_sitter import Node

from skerry.evolve.code.trees import text_of

Kind = Literal["function", "class", "constant"]  # A class is any type, impl block or namespace.

FUNCTIONS = {
    *("function_definition", "function_item", "function_declaration", "generator_function_declaration"),
    *("method_declaration", "method_definition", "constructor_declaration", "compact_constructor_declaration"),
    *("function_expression", "generator_function", "arrow_function", "func_literal"),
}
_CLASSES = {
    *("class", "class_declaration", "abstract_class_declaration", "interface_declaration", "record_declaration"),
    *("class_specifier", "struct_specifier", "union_specifier", "enum_specifier", "enum_declaration"),
    *("namespace_definition", "internal_module", "impl_item", "trait_item", "mod_item"),
}
_CONSTANTS = {
    *("variable_declarator", "init_declarator", "field_definition", "public_field_definition"),
    *("const_item", "static_item", "const_spec", "var_spec", "preproc_def"),
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys([*FUNCTIONS, "function_signature", "macro_definition", "preproc_function_def"], "function"),
    **dict.fromkeys([*_CLASSES, "struct_item", "enum_item", "union_item", "type_item", "type_spec"], "class"),
    **dict.fromkeys(["type_definition", "type_alias_declaration", "alias_declaration"], "class"),
    **dict.fromkeys(_CONSTANTS, "constant"),
}
_UNNAMED = {"function_expression", "generator_function", "arrow_function", "func_literal", "class", "object"}
# The field in which each kind of node names the value that it holds.
_HOLDERS = {
    **dict.fromkeys(["variable_declarator", "public_field_definition", "var_spec"], "name"),
    **dict.fromkeys(["assignment_expression", "short_var_declaration", "assignment_statement"], "left"),
    "field_definition": "property",
    "pair": "key",
}
_TRANSPARENT = {"parenthesized_expression", "expression_list", "as_expression", "satisfies_expression"}
_WRAPPERS = {
    *("template_declaration", "export_statement", "expression_statement", "friend_declaration", "type_definition"),
    *("lexical_declaration", "variable_declaration", "declaration", "field_declaration", "constant_declaration"),
    *("const_declaration", "var_declaration", "type_declaration", *_HOLDERS, *_TRANSPARENT),
}
_PREFIXES = ("attribute_item", "decorator")


class Declaration(NamedTuple):
    """A node that defines a name. The path begins with the names of the definitions around it."""

    path: tuple[str, ...]
    kind: Kind
    node: Node
    trait: str = ""  # That of the Rust impl block which the node is in.


def declarations_in(root: Node) -> Iterator[Declaration]:
    """Yield the named definitions at any depth, in the order of the text. Local variables are not among them."""
    waiting = [(root, tuple[str, ...](), "", False)]
    while waiting:
        node, scope, trait, is_local = waiting.pop()
        kind = kind_of(node)
        if kind and not (is_local and kind == "constant") and (path := path_of(node)):
            yield Declaration((*scope, *path), kind, node, trait)
            scope, trait = (*scope, *path), "".join(_path(node.child_by_field_name("trait"))[-1:])
        elif node.type == "object" and (is_local or _holder(node).type != "variable_declarator"):
            scope = (*scope, *path_of(node))
        is_local = is_local or node.type in FUNCTIONS
        waiting += [(child, scope, trait, is_local) for child in reversed(node.named_children)]


def kind_of(node: Node) -> Kind | None:
    """What the node defines. A variable that holds a function or a class leaves that to the value's own node."""
    if node.type in _CLASSES and not node.child_by_field_name("body"):
        return None
    value = node.child_by_field_name("value") if node.type in _CONSTANTS else None
    while value and value.type in _TRANSPARENT and value.named_children:
        value = value.named_children[0]
    return None if value and value.type in _KINDS else _KINDS.get(node.type)


def path_of(node: Node, declarator: Node | None = None) -> tuple[str, ...]:
    """The name that a node defines, after any receiver or class that it gives itself. It is empty if there is none."""
    field = node.child_by_field_name
    if node.type in _UNNAMED:
        holder = _holder(node)
        if holder.type in _HOLDERS:
            path = _path(holder.child_by_field_name(_HOLDERS[holder.type]))
            return path if path != ("module", "exports") or not field("name") else _path(field("name"))
        return _path(field("name")) or (("default",) if holder.type == "export_statement" else ())
    if (receiver := field("receiver")) and receiver.named_children:
        return (*_path(receiver.named_children[0].child_by_field_name("type")), *_path(field("name")))
    if node.type == "impl_item":
        return _path(field("type"))[-1:]
    return _path(declarator or field("name") or field("declarator") or field("property"))


def lines_of_node(node: Node) -> range:
    """The lines of the whole statement that a definition is in, with its attributes and decorators."""
    while node.parent and node.parent.type in _WRAPPERS and not _is_one_of_a_group(node, node.parent):
        node = node.parent
    first = [*prefixes_of(node), node][0]
    return range(first.start_point.row, node.end_point.row + bool(node.end_point.column))


def prefixes_of(node: Node) -> list[Node]:
    """The attributes and decorators that stand before an item, and are no part of its node."""
    found, before = [], node.prev_named_sibling
    while before and "comment" not in node.type and (before.type in _PREFIXES or "comment" in before.type):
        found.append(before)
        before = before.prev_named_sibling
    return [one for one in reversed(found) if one.type in _PREFIXES]


def _is_one_of_a_group(node: Node, parent: Node) -> bool:
    """Go declares several names between parentheses, each on lines of its own."""
    return node.type.endswith("_spec") and any(child.type == "(" for child in parent.children)


def _holder(node: Node) -> Node:
    while (parent := node.parent) and parent.type in _TRANSPARENT:
        node = parent
    return node.parent or node


def _path(node: Node | None) -> tuple[str, ...]:
    """The parts of a name, without its pointers, parameters and type arguments."""
    if node is None or node.type.endswith("_pattern"):
        return ()
    field = node.child_by_field_name
    if node.type in ("qualified_identifier", "scoped_type_identifier"):
        return (*_path(field("scope")), *_path(field("name")))
    if node.type.endswith("_declarator") or node.type in ("pointer_type", "reference_type", "generic_type"):
        inner = field("declarator") or field("type") or field("name")
        return _path(inner or next(reversed(node.named_children), None))
    if node.type.startswith("template_"):
        return _path(field("name"))
    text = text_of(node).partition("(")[0] if node.type == "operator_cast" else text_of(node)
    return split_name(text.strip("\"'"))


def split_name(name: str) -> tuple[str, ...]:
    """The parts of a qualified name, whether dots or colons join them."""
    parts = re.split(r"::?|\.", "".join(name.split()))
    return tuple(part for part in parts if part not in ("", "prototype", "this"))

import pytest

from skerry.evaluators.repository.definitions import definitions_in, spans_of
from skerry.evaluators.repository.edits import find_edited
from skerry.evolve.errors import InputError

# Each file is a list of pieces of text, with the name that selects exactly that piece.
FILES = {
    "a.rs": [
        ("run", "#[inline]\nfn run() -> Result<(), E> {\n    let s = r#\"}\"#;\n    '{';\n    Ok(())\n}\n"),
        ("bytes", "pub fn bytes() -> [u8; 4] {\n    /* /* } */ } */ [0; 4]\n}\n"),
        ("each", "fn each<F: Fn(u8) -> u8>(f: F) {}\n"),
        ("LIMIT", "const LIMIT: usize = 3;\n"),
        (None, "impl<'a> fmt::Debug for Token<'a> {\n"),
        ("Token::Debug::fmt", "    fn fmt(&self) {}\n"),
        (None, "}\nimpl Display for Token<'_> {\n"),
        ("Token.Display.fmt", "    fn fmt(&self) {}\n"),
        (None, "}\n"),
    ],
    "a.go": [
        (None, "package p\n"),
        ("p.Parse", "func Parse(s string) (int, error) {\n\treturn len(`}\n`), nil\n}\n"),
        ("Tree.Len", "func (t *Tree[K]) Len() int { return 1 }\n"),
        ("Len", "func Len() int { return 2 }\n"),
        ("less", "var less = func(a, b int) bool {\n\treturn a < b\n}\n"),
    ],
    "a.mjs": [
        ("parse", "export function parse(s, options = {}) {\n  return /}/.test(`${s}}`)\n}\n"),
        ("$gt", "const $gt = (a, b) =>\n  a > b\n"),
        ("Set.has", "Set.prototype.has = function (x) {\n}\n"),
        ("default", "export default async x => x\n"),
        (None, "class Range {\n"),
        ("Range.#test", "  static *#test() {}\n"),
        ("onEnd", "  onEnd = () => {\n  }\n"),
        (None, "}\nconst api = {\n"),
        ("api.get", "  get: key => key,\n"),
        (None, "}\n"),
    ],
    "a.ts": [("f", "function f(a: string): void;\nfunction f(a: any): { b: 1 } | void {\n}\n")],
    "a.c": [
        ("pick", "static int\n(*pick(int n))(void)\n{\n    return '}' ? a : b;\n}\n"),
        ("TABLE", "static const int TABLE[] = {\n    1,\n};\n"),
    ],
    "a.cpp": [
        (None, "namespace n {\n"),
        ("Box::get", 'template <class T>\nconst T &Box<T>::get() const noexcept {\n    R"(})";\n}\n'),
        ("Box::operator()", "int Box::operator()(int a) { return a; }\n"),
        ("n::Box::~Box", "Box::~Box() {}\n"),
        (None, "}\n"),
    ],
    "A.java": [
        (None, "class A {\n"),
        ("A.A", "    A() {}\n"),
        ("size", '    @Override\n    public <T> int size(T a) throws E {\n        return """\n}""".length();\n    }\n'),
        (None, "}\n"),
    ],
    "a.py": [(None, "class A:\n    class B:\n"), ("A.B.f", "        @cache\n        def f(self):\n            pass\n")],
}


@pytest.mark.parametrize("filename", FILES)
def test_a_name_selects_its_definition_and_no_more(tmp_path, filename):
    text = "".join(piece for _, piece in FILES[filename])
    (tmp_path / filename).write_text(text)
    for name, piece in FILES[filename]:
        if name:
            (file,) = find_edited(tmp_path, [filename], [f"{filename}:{name}"])
            assert ["".join(text.splitlines(keepends=True)[start:stop]) for start, stop in file.spans] == [piece]
    for each in definitions_in(text, filename):
        assert each.span in spans_of(each.name, text, filename)


def test_definitions_have_qualified_names_and_local_variables_are_not_among_them():
    text = "const K = 1\nclass A {\n  f() {\n    const x = 1\n    const g = () => x\n  }\n}\n"
    assert definitions_in(text, "a.js") == (
        ("K", "constant", (0, 1)),
        ("A", "class", (1, 7)),
        ("A.f", "function", (2, 6)),
        ("A.f.g", "function", (4, 5)),
    )


def test_a_bare_name_selects_the_methods_of_every_class_and_a_wrong_class_none():
    text = "class A {\n  f() {}\n}\nclass B {\n  f() {}\n  g() {}\n}\n"
    assert spans_of("f", text, "a.js") == [(1, 2), (4, 5)]
    with pytest.raises(InputError, match=r"does not define A\.g"):
        spans_of("A.g", text, "a.js")

from hypothesis import given
from hypothesis import strategies as st

from skerry.terminal import table

CELLS = st.text(st.characters(min_codepoint=32, max_codepoint=126), min_size=1)


@given(st.integers(1, 5).flatmap(lambda count: st.lists(st.lists(CELLS, min_size=count, max_size=count))))
def test_columns_are_left_aligned_and_two_spaces_apart(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    assert table(rows) == "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def test_cells_are_neither_markup_nor_wrapped_on_a_narrow_colour_terminal(monkeypatch):
    for name, value in {"COLUMNS": "20", "FORCE_COLOR": "1", "TERM": "dumb"}.items():
        monkeypatch.setenv(name, value)
    cell = "[bold]x[/] :smile: " + "word " * 500 + "end"
    assert table([["outcome", "ok"], ["note", cell]]) == f"outcome  ok\nnote     {cell}"


def test_control_characters_and_line_breaks_lose_no_text():
    assert table([["a", "x\ry\x1b[2J"]]) == r"a  x\ry\x1b[2J"
    assert table([["a", "x\ty\u2028z"]]).split() == ["a", "x", "y", "z"]

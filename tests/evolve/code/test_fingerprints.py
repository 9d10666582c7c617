"""A fingerprint is made from cached parts, and must be what a parse of the whole text gives."""

from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from skerry.evolve.code import syntax

PIECES = ['"""Doc."""\n', "# note\n", "\n", "x = 1\n", "@cached\n", "def f():\n    'doc'\n    return 1\n", "s = '''\n",
          "'''\n", "class A:\n    y = 2\n", "t = (\n", ")\n", "if x:\n    pass\n", "else:\n    pass\n", "y = \\\n",
          "    z = 3\n", "async def g(): ...\n"]  # fmt: skip


def outcome(text):
    try:
        return syntax.fingerprint(text, "program.py")
    except SyntaxError as error:
        return str(error)


@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_parts_give_the_fingerprint_or_the_error_of_the_whole(text):
    with patch.object(syntax, "_dump_by_parts", lambda text: None):
        whole = outcome(text)
    assert outcome(text) == whole


def test_a_small_edit_to_a_long_program_parses_little():
    parent = "".join(f"@cached\ndef step_{number}(x):\n    return x + {number}\n\n" for number in range(500))
    first = outcome(parent)
    with patch.object(syntax, "parse_python", wraps=syntax.parse_python) as parse:
        assert outcome(parent.replace("x + 250\n", "x - 250\n")) != first
    assert sum(len(call.args[0]) for call in parse.call_args_list) < len(parent) / 100

import codecs

import pytest

from skerry.evolve.errors import InputError
from skerry.evolve.system.files import read_text


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_the_byte_order_mark_names_the_encoding_and_is_dropped(tmp_path, mark, encoding):
    (path := tmp_path / "seed.py").write_bytes(mark + "é = '𝜋'\r\nb\rc\n".encode(encoding))
    assert read_text(path) == "é = '𝜋'\nb\nc\n"


@pytest.mark.parametrize(
    "data",
    ["café au lait".encode("latin-1"), "é".encode()[:1], "ab".encode("utf-16")[:-1], codecs.BOM_UTF16_BE + b"\xd8\0"],
    ids=["latin-1", "cut utf-8", "cut utf-16", "lone surrogate"],
)
def test_bytes_that_do_not_decode_are_refused(tmp_path, data):
    (path := tmp_path / "seed.py").write_bytes(data)
    with pytest.raises(InputError, match=r"seed\.py is not UTF-8 text \(byte \d\)"):
        read_text(path)


def test_a_file_may_reach_the_limit_but_not_pass_it(tmp_path):
    (path := tmp_path / "seed.py").write_bytes(b"abc")
    assert read_text(path, limit=3) == "abc"
    with pytest.raises(InputError, match="larger than the limit of 2 bytes"):
        read_text(path, limit=2)

"""Text files and the tables in them, whatever their format."""

import gzip
import hashlib
from contextlib import closing

import pyarrow as pa
import pytest

from covmodel.errors import InputError
from covmodel.io.table import open_table
from covmodel.io.text import TextFile


def has_name(fields):
    return "name" in fields


@pytest.mark.parametrize("chunk_bytes", [1, 3, 100])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("compress", [False, True])
def test_chunks_hold_whole_numbered_lines(tmp_path, compress, ending, chunk_bytes):
    lines = [b"one", b"", b"three", b"4"]
    content = ending.join(lines)
    path = tmp_path / "text"
    path.write_bytes(gzip.compress(content) if compress else content)

    found = []
    with closing(TextFile(path)) as file:
        file.chunk_bytes = chunk_bytes
        for chunk in file.chunks():
            assert chunk.first_line == len(found) + 1
            assert chunk.data.count(b"\n") == chunk.n_lines
            found += chunk.data.splitlines()
    assert found == lines
    assert file.checksum == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("delimiter", "\t,;|")
@pytest.mark.parametrize(("between", "lines"), [("", [3, 4]), ("# a remark\n\n", [3, 6])])
def test_rows_keep_their_lines_below_a_title(tmp_path, delimiter, between, lines):
    path = tmp_path / "table"
    path.write_text(f"A title\nname,size\na,1\n{between}b,2\n".replace(",", delimiter))
    with open_table(path, has_name, "name") as table:
        (chunk,) = table.chunks
        fields, line_n = table.cells(chunk)
    assert table.names == ["name", "size"]
    assert table.preamble == ["A title"]
    assert fields.to_pydict() == {"0": ["a", "b"], "1": ["1", "2"]}
    assert line_n.tolist() == lines


@pytest.mark.parametrize(("text", "expected"), [("16", 16), ("0x10", "0x10"), ("1.5", "1.5")])
def test_a_column_is_text_unless_it_plainly_fits_its_type(tmp_path, text, expected):
    path = tmp_path / "table"
    path.write_text(f"name,size\na,{text}\n")
    with open_table(path, has_name, "name") as table:
        fields, _ = table.cells(next(table.chunks), {1: pa.int64()})
    assert fields["1"].to_pylist() == [expected]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "line 1: there is no header; the file is empty"),
        (b"\nx,y\n", "line 2: there is no header; the file begins with 'x,y'"),
        (b"name,size\na,1\nb\n", "line 3: the row has 1 columns, but the header names 2"),
        (b"name,,size\na,x,1\n", "line 2: column 2 holds a value"),
        (b"name,size\na,\0\n", "line 2: this is a binary or UTF-16 file"),
        (gzip.compress(b"name,size\n")[:-5], "truncated or corrupt"),
    ],
    ids=["empty", "no header", "short row", "unnamed column", "binary", "cut gzip"],
)
def test_a_fault_is_named_with_its_line(tmp_path, content, message):
    path = tmp_path / "table"
    path.write_bytes(content)
    with pytest.raises(InputError, match=message), open_table(path, has_name, "name") as table:
        for chunk in table.chunks:
            table.cells(chunk)

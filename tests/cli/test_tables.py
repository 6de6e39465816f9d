import gzip
import io

import numpy as np
import pandas as pd
import pytest

from ufosym.cli.columns import complete_rows, find_column, numeric, usable_inputs
from ufosym.cli.tables import TableReader
from ufosym.core.errors import DataError

ROWS = [[1.5, -1234.5], [2.25, 0.1], [3.0, 7.0]]
CLEAN = "x,y\n1.5,-1234.5\n2.25,0.1\n3,7\n"
BODY = CLEAN.removeprefix("x,y\n")
SPACED = BODY.replace(",", " ")


@pytest.fixture
def read(tmp_path):
    def read(content, **settings):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        reader = TableReader(["y"], **settings)
        table = reader.read(str(tmp_path / "table"))
        names = [find_column(name, list(table)) for name in "xy"]
        usable_inputs(table, table, reader.notes)
        table = complete_rows(pd.DataFrame({name: numeric(table[name]) for name in names}), False, reader.notes)
        return table.to_numpy().tolist(), " ".join(reader.notes)

    return read


SAME = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "   x        y\n 1.5  -1234.5\n2.25\t0.1 \n\n   3        7\n",
    "numpy": "# x y\n" + BODY.replace(",", " "),
    "fortran": "x y\n0.15D+01 -1.2345d3\n2.25 .1\n3. +7\n",
    "german": "x;y\n1,5;-1.234,5\n2,25;0,1\n3;7\n",
    "german tabs": "x\ty\n1,5\t-1234,5\n2,25\t0,1\n3\t7\n",
    "german spaces": "x y\n1,5 -1234,5\n2,25 0,1\n3 7\n",
    "french": "x;y\n1,5;−1\u202f234,5\n2,25;0,1\n3;7\n",
    "quoted commas": 'x,y\n"1,5","-1234,5"\n"2,25","0,1"\n3,7\n',
    "thousands": 'x,y\n1.5,"(1,234.5)"\n2.25,0.1\n3,7\n',
    "title": "Trial 3; of y\n,\nRows,3\n" + CLEAN,
    "comments": "# made today\n# x, y\nx,y\n1.5,-1234.5\n# second run\n2.25,0.1\n3,7\n",
    "names": " X , Y \n" + BODY,
    "trailing": CLEAN.replace("\n", ",,\n") + ",,,\n\n",
    "trailing in rows only": "x,y\n" + BODY.replace("\n", ",\n"),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "markdown": "```\n| x | y |\n|---|--:|\n| 1.5 | -1234.5 |\n| 2.25 | 0.1 |\n| 3 | 7 |\n```\n",
    "title with a line break": '"Lab 3\nx, y",\n' + CLEAN,
    "invisible marks": "x\u200b,\u200ey\n" + BODY,
    "prose": "Rig 2\nThe response y is the stretch.\nModel: y = a*x\n\n a = 1 2 3.5\n\n  x  y\n" + SPACED,
    "prose with commas": "The response, y, was read in 1978, 1979\nand 3, 4\n\nx y\n" + SPACED,
    "a label before the names": "Data: 1 response (y = volume)\nData:  x  y\n" + SPACED,
    "a label in a cell of its own": "Data:,x,y\n" + BODY,
    "a comment sign before the names": "% x y\n" + SPACED,
    "long notes": "".join(f"setting {k},{k}\n" for k in range(400)) + CLEAN,
    "the target among the notes": "Target,y\nRows,3\n" + CLEAN,
    "a name with a space": "x  y  air speed\n" + SPACED.replace("\n", " 4\n"),
    "padded quotes": 'x, y\n "1.5", "-1,234.5"\n2.25 , 0.1\n  \n3,7',
    "short rows": "x,y,z\n1.5,-1234.5,1\n2.25,0.1\n3,7,1\n",
    "an unused column in doubt": "x;y;z\n1,5;-1234,5;1.250\n2,25;0,1;2\n3;7;3\n",
    "unused columns of one name": "x,y,z,z\n" + BODY.replace("\n", ",1,2\n"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAME)
def test_forms_that_give_the_clean_result(read, form):
    assert read(SAME[form]) == (ROWS, "")


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("x,y\nm,kg\n" + BODY, "row 2, which holds no numbers: m, kg"),
        (",x,y\n0,1.5,-1234.5\n1,2.25,0.1\n2,3,7\n", "column 1, which has no name"),
        (
            "id,x,y\nrun 1,1.5,-1234.5\nrun 2,2.25,0.1\nrun 3,3,7\nTotal,6.75,-1227.4\n",
            "row 5, which is marked 'Total'",
        ),
        ("x,y,day\n" + BODY.replace("\n", ",31.01.2024\n"), "'day', which holds dates"),
        ("x,y,SampleDate\n" + BODY.replace("\n", ",45321.5\n"), "'SampleDate', which holds dates as numbers"),
        ("x,y,timestamp\n" + BODY.replace("\n", ",1700000000\n"), "'timestamp', which holds dates as numbers"),
        ('x,y,"taken\nby"\n' + BODY.replace("\n", ",me\n"), "'taken by', which holds text"),
        ("Unnamed: 0,x,y\n0,1.5,-1234.5\n1,2.25,0.1\n2,3,7\n", "column 1, which has no name"),
        (CLEAN + "\nSource: book 3\n", "row 6, which holds no numbers: Source"),
        ("x,y,t0,dt,\nV,V,-2e-3,5e-6\n" + BODY.replace("\n", ",\n"), "row 2, which holds no numbers: V, V"),
        ("x,y,note,note\n" + BODY.replace("\n", ",a,b\n"), "'note', which holds text"),
        ("x,y\n1.5,-1234.5,check this\n2.25,0.1\n3,7\n", "column 3, which has no name"),
        ("id,x,y\n# 1,1.5,-1234.5\n# 2,2.25,0.1\n# 3,3,7\n", "'id', which holds text"),
        ("id,x,y\n# 1,1.5,-1234.5\n# a remark, or two, here\nb,2.25,0.1\nc,3,7\n", "'id', which holds text"),
        ("x,y\n# 9,9\n" + BODY, "1 row(s) that a # marks as comments, first: # 9,9"),
        ('x,y,note\n1.5,-1234.5,"wet, cold\nand windy, 3"\n2.25,0.1,5" pipe\n3,7,\n', "'note', which holds text"),
        ("x y\n(m) (kg of it)\n" + SPACED + "End of the data\n", "row 6, which holds no numbers: End"),
        ("x,y,\n" + BODY + "2,-409,Mean\n1,700,SD\n", "row 6, which is marked 'SD'"),
        ("x\ty\tsample id\n" + BODY.replace(",", "\t").replace("\n", "\tsample 4\n"), "'sample id', which holds text"),
    ],
)
def test_what_is_left_out_is_named(read, content, note):
    rows, notes = read(content)
    assert rows == ROWS and note in notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("x,y\n\n", "no rows"),
        ("title\n\nx,y\n1,2\n\n3,\n", "'y' in row 6"),
        ("x,y\n1,2\nn/a,n/a\n", "'x' in row 3; 'y' in row 3"),
        ("x,y\n1,2\n3,#DIV/0!\n", "'#DIV/0!' in row 3"),
        ("x,y\n1,2\n3,10²\n", "'10²' in row 3"),
        ("x,y\n1,2\n3,inf\n", "infinite value in row 3"),
        ("x,y\n5%,2\n7%,4\n", "'5%' in row 2"),
        ("x,y\n1,2\nx,y\n3,4\n", "'x' in row 3"),
        ("x;y\n1,234;2\n3;4\n", "'1,234' in row 2.*--decimal"),
        ("x;y\n1.234;2\n3;4\n", "'1.234' in row 2.*--decimal"),
        ("x;y\n1,5;2\n3.25;4\n", "row 2.*--decimal"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "Row 2 has a value in column 3"),
        ("x,y\n" + "1,2\n" * 300 + "1,234,2\n", "Row 302 has a value in column 3"),
        ("x,y\n" + "1,2\n" * 300 + "1,234,2,5\n", "Row 302 has a value in column 3"),
        ("x y z\n1 2 3\n4 6\n", "Row 3 has 2 values"),
        ('x,y\n1,2\n"3,4\n', "Row 3 has a quotation mark"),
        ('id,x,y\na,1,2\n",3,4\n",5,6\nb,7,8\n', "Row 3 has a quotation mark"),
        ('x,y,id\n1,2,a\n3,4,"\n5,6,"\n', "Row 3 has a quotation mark"),
        ('x,y,id\n1,2,a\n3,4,"\n5,6,b\n', "Row 3 has a quotation mark"),
        ('a,b,x,y,z\np,q,1,2,3\n",",3,4,5\np,q,5,6,7\n', "Row 3 has a quotation mark"),
        ("x;y\n1.250;2,5\n", "'1.250' in row 2.*--decimal"),
        ("x\ty\n1,250\t2.5\n", "'1,250' in row 2.*--decimal"),
        ("x;y\n2,5;1\n1.250;1\n", "'1.250' in row 3.*--decimal"),
        ('x,y,parts\n1.250,2,"1,5"\n', "'1.250' in row 2.*--decimal"),
        ("x,y,note\n1,2,a\n1,234,2,b\n", "Row 3 has a value in column 4"),
        ("x,x,y\n1,2,3\n", "Two columns are called 'x'"),
        ("x,yy\n1,2\n", "Did you mean 'yy'"),
        ("1,2\n3,4\n", "The file has 'x0', 'x1'"),
        ("x,y,é\n1,2,3\n".encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (b"PK\x03\x04 cut short", "cannot be read"),
        (b"PAR1 cut short", "cannot be read"),
        (gzip.compress(CLEAN.encode())[:-9], "cannot be read"),
        (b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_a_row_of_sums_is_left_out_but_not_data_like_it(read):
    rows, notes = read(CLEAN + "1,1\n7.75,-1226.4\n")
    assert rows == [*ROWS, [1, 1]] and "row 6, which holds the sums" in notes
    assert len(read("x,y\n1,3\n1,3\n2,6\n4,12\n8,24\n")[0]) == 5
    assert len(read("x,y,state\n1,2,OH\n2,3,SD\n")[0]) == 2
    assert read("x,y,pressure,day\n1,2,45000,3\n")[1] == ""


def test_options_settle_what_is_ambiguous(read):
    assert read("x;y\n1.234;2\n", decimal=",")[0] == [[1234, 2]]
    assert read("x;y\n1.234;2\n", decimal=".")[0] == [[1.234, 2]]
    assert read("x\ty\n1.234\t2.000,5\n")[0] == [[1234, 2000.5]]
    assert read('x,y\n"1,234",2.5\n')[0] == [[1234, 2.5]]
    assert read(CLEAN.replace(",", "¦"), separator="¦")[0] == ROWS
    assert read(CLEAN.replace(",", ":").encode("utf-16"), separator=":", encoding="utf-16")[0] == ROWS


@pytest.mark.parametrize("marks", [",.", ";,", " ."])
def test_every_bit_of_a_double_survives(read, marks):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(2000, 2)) * 10.0 ** rng.integers(-300, 300, (2000, 2))).tolist() + [[5e-324, 0.1 + 0.2]]
    text = "x,y\n" + "".join(f"{a!r},{b!r}\n" for a, b in values)
    assert read(text.translate(str.maketrans(",.", marks)))[0] == values


def test_excel_finds_the_sheet_and_the_table(read):
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About", index=False)
        table = pd.DataFrame({"x": ["1,5", 2.25, 3], "y": [-1234.5, 0.1, 7]})
        table.to_excel(book, sheet_name="Runs", startrow=2, startcol=1, index=False)
        table.assign(y=[1, None, 3]).to_excel(book, sheet_name="Gaps", startrow=2, index=False)
    assert read(content.getvalue()) == (ROWS, "Read the sheet 'Runs'; --sheet chooses another.")
    with pytest.raises(DataError, match="'y' in row 5"):
        read(content.getvalue(), sheet="Gaps")


def test_parquet(read):
    table = pd.DataFrame(ROWS, columns=["x", "y"], dtype="Float64").assign(day=pd.Timestamp(0), kind="a")
    rows, notes = read(table.astype({"kind": "category"}).set_index("x").to_parquet())
    assert rows == ROWS and "'day', which holds dates" in notes and "'kind', which holds text" in notes

import numpy as np
import pandas as pd
import pytest

from derivs.errors import InputError
from derivs.estimate.tables import encode_table, read_columns, read_table

CLEAN = {"y": [0.25, -1.5, 3.0], "dose_1": [1234.5, 12.0, 0.001]}


def read(tmp_path, content, names=("y", "dose_1")):
    path = tmp_path / "data.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_columns(path, names)


def lists(table):
    return {name: column.tolist() for name, column in table.columns.items()}


@pytest.mark.parametrize(
    "content",
    [
        "y,dose_1\n0.25,1234.5\n-1.5,12\n3,1e-3",
        "y\tdose_1\r\n0.25\t1234.5\r\n-1.5\t12\r\n3\t0.001\r\n",
        "y;dose_1\n0,25;1234,5\n-1,5;12\n3;0,001\n",
        "y;dose_1\n0,25;1.234,5\n−1,5;12\n3;0,001\n",
        'y,dose_1\n"0,25","1234,5"\n"-1,5",12\n3,"0,001"\n',
        'y,dose_1\n0.25,"1,234.5"\n-1.5,12\n3,0.001\n',
        "\ufeffy,dose_1\n0.25,1234.5\n-1.5,12\n3,0.001\n",
        "Trial of y, March\n\ny,dose_1\n0.25,1234.5\n\n,\n-1.5,12\n3,0.001\n\n",
        " Y , Dose 1 \n 0.25 , 1234.5\n-1.5, 12 \n3,0.001\n",
        'note,dose_1,id,y\n"a, b\nc",1234.5,1,0.25\n,12,2,-1.5\nd,0.001,3,3\n',
        "y,dose_1,note\n0.25,1234.5\n-1.5,12,late\n3,0.001,,\n",
        "# y dose_1\n 0.25   1234.5\n-1.5 12\n 3 0.001\n",
        "y,dose_1,lieu\n0.25,1234.5,Genève\n-1.5,12,\n3,0.001,\n".encode("cp1252"),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert lists(read(tmp_path, content)) == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\ny,dose_1\n1,2\n\n3,\n", "line 5, column `dose_1`: the cell is empty"),
        ("y,dose_1\n1,2\nn/a,4\n", "line 3, column `y`: 'n/a' is not a finite number"),
        ("y,dose_1\n1,2\nnan,4\n", "line 3, column `y`"),
        ("y,dose_1\n1,2\n1e999,4\n", "line 3, column `y`"),
        ("y,dose_1\n1,2\n#3,4\n", "line 3, column `y`"),
        ("y,dose_1\n1,5,2,5\n", "line 2: it has 4 cells"),
        ("y,dose_1,age\n1,2,30\n1,31\n", "line 3: it has 2 cells"),
        ("y;dose_1\n1,5;2\n1.5;2\n", "line 3, column `y`: '1.5' does not have the decimal comma"),
        ("y\tdose_1\n1,234\t2\n", "decimals or thousands"),
        ("y,dose_2\n1,2\n", "no column `dose_1`.*Did you mean `dose_2`"),
        ("y,dose_1,y\n1,2,3\n", "2 columns are named `y`"),
        ("id,y,dose_1\n1,1,2\nTotal,1,2\n", "line 3: the last row is labelled `Total`"),
        ('y,dose_1,note\n1,2,"a\n3,4,b\n5,6,c\n', "holds whole rows"),
        ("y,dose_1\n", "no rows"),
        ("", "it is empty"),
        ("y,dose_1\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_place(tmp_path, content, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        read(tmp_path, content)


def test_lines_are_counted_across_blocks(tmp_path):
    rows = "0.123456789012,1234567890.12\n" * 40_000
    table = read(tmp_path, f"y,dose_1\n{rows}\n{rows}")
    assert table.rows == 80_000
    assert table.place(0, 39_999, 40_000, 79_999) == "lines 2, 40001, 40003, 80002"
    with pytest.raises(InputError, match="line 80002, column `y`"):
        read(tmp_path, f"y,dose_1\n{rows}{rows}?,1\n")


def test_case_tells_two_columns_apart(tmp_path):
    assert lists(read(tmp_path, "X,x\n1,2\n", ["x", "X"])) == {"x": [2], "X": [1]}
    with pytest.raises(InputError, match="no column `X`"):
        read(tmp_path, "x,z\n1,2\n", ["x", "X"])


def test_one_column_with_decimal_commas(tmp_path):
    assert lists(read(tmp_path, "y\n1,5\n2\n", ["y"])) == {"y": [1.5, 2]}


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".npy", ".npz"])
def test_what_is_written_reads_back_exactly(tmp_path, suffix):
    columns = dict(zip("ab", np.random.default_rng(0).lognormal(0, 30, (2, 50)), strict=True))
    (path := tmp_path / f"data{suffix}").write_bytes(encode_table(columns, suffix))
    assert lists(read_table(path)) == {name: values.tolist() for name, values in columns.items()}


def test_a_table_without_a_header(tmp_path):
    assert lists(read(tmp_path, "1,2\n3,4\n", None)) == {"1": [1, 3], "2": [2, 4]}


def test_a_plain_array_is_mapped_and_read_by_position(tmp_path):
    np.save(path := tmp_path / "data.npy", np.array(list(CLEAN.values())).T)
    table = read_columns(path, list(CLEAN))
    assert lists(table) == CLEAN
    assert isinstance(table.columns["y"], np.memmap)
    with pytest.raises(InputError, match=r"shape \(3, 2\)"):
        read_columns(path, ["y"])


def test_frames_and_mappings():
    frame = pd.DataFrame({"Dose_1": CLEAN["dose_1"], "note": list("abc"), "y": CLEAN["y"]})
    assert lists(read_columns(frame, list(CLEAN))) == CLEAN
    column = np.arange(3.0)
    assert np.shares_memory(read_columns({"y": column}, ["y"]).columns["y"], column)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": [1, np.nan], "x": [1, 2]}, "row 1, column `y`"),
        ({"y": [1, None], "x": [1, 2]}, "row 1, column `y`"),
        ({"y": np.ma.array([1, 2], mask=[0, 1]), "x": [1, 2]}, "row 1, column `y`"),
        (pd.DataFrame({"y": pd.array([True, None]), "x": [1, 2]}), "row 1, column `y`"),
        ({"y": [1, 2], "x": [1]}, "differ in length"),
        ({"y": [1j], "x": [1]}, "complex"),
        ({"y": [], "x": []}, "no rows"),
        ([1, 2], "not a table"),
        ("missing.csv", "cannot be read"),
    ],
)
def test_bad_data_in_memory(data, message):
    with pytest.raises(InputError, match=message):
        read_columns(data, ["y", "x"])

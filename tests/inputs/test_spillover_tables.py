"""Spillover matrices as programs and people lay them out."""

import pytest

import gpucyto as gc
from gpucyto.io.spillover import read_spillover

LAYOUTS = {
    "bare": "A,B,C\n1,.1,0\n0,1,.2\n0,0,1",
    "names down the side": ",A,B,C\nA,1,.1,0\nB,0,1,.2\nC,0,0,1",
    "no cell above the names": "A\tB\tC\nA\t1\t.1\t0\nB\t0\t1\t.2\nC\t0\t0\t1",
    "R's row numbers": '"","A","B","C"\n"1",1,.1,0\n"2",0,1,.2\n"3",0,0,1',
    "pandas' row numbers": ",A,B,C\n0,1,.1,0\n1,0,1,.2\n2,0,0,1",
    "notes after": "dye,A,B,C,note\nA,1,.1,0,ok\nB,0,1,.2,\nC,0,0,1,beads",
    "notes between": ",A,note,B,C\nA,1,x,.1,0\nB,0,y,1,.2\nC,0,z,0,1",
    "rows in another order": "dye,channel,A,B,C\nx,C,0,0,1\ny,A,1,.1,0\nz,B,0,1,.2",
    "a separator after each row": "dye,A,B,C\nA,1,.1,0,\nB,0,1,.2,\nC,0,0,1,",
}


def read(content, tmp_path):
    (tmp_path / "spill.csv").write_text(content)
    return read_spillover(tmp_path / "spill.csv")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_one_matrix(layout, tmp_path):
    found = read(LAYOUTS[layout], tmp_path)
    assert found.names == ("A", "B", "C")
    assert found.matrix.tolist() == [[1, 0.1, 0], [0, 1, 0.2], [0, 0, 1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",A,B,gain\nA,1,.1,5\nB,0,1,6", "2 rows of 3"),
        (",A,B,C\nA,1,,0\nB,0,1,.2\nC,0,0,1", "line 2 or the next has a cell that is empty"),
        (",A,,C\nA,1,0,0\nB,0,1,.2\nC,0,0,1", "a channel name above each column"),
        ("1,0\n0,1", "under a row of channel names"),
    ],
)
def test_a_table_that_is_not_square_says_why(content, message, tmp_path):
    with pytest.raises(gc.InputError, match=message):
        read(content, tmp_path)

import pytest

from mmmem.errors import SourceError
from mmmem.sources.logs.trajectory import as_pose, read_poses

HEADER, ROWS = "time,x,y,z,qx,qy,qz,qw", ["0,1.5,2,3,0,0,0,1", "1,2.5,2,3,0,0,0,1"]


def read(tmp_path, *lines):
    (file := tmp_path / "poses.csv").write_text("\n".join(lines))
    return read_poses(file)


@pytest.mark.parametrize(
    "lines",
    [
        ["```csv", HEADER, *ROWS, "```"],
        ["Walk of 1 May,,,", "", HEADER, *ROWS],
        [f"{HEADER},remark", f'{ROWS[0]},"by the door, left"', f"{ROWS[1]},"],
        [f"frame number,{HEADER}", *(f"{7 + n},{row}" for n, row in enumerate(ROWS))],
        [f",{HEADER}", *(f"{7 + n},{row}" for n, row in enumerate(ROWS))],
        [line.replace(",", ";").replace(".", ",") + ";note" for line in (HEADER, *ROWS)],
    ],
)
def test_titles_and_further_columns_change_nothing(tmp_path, lines):
    poses = read(tmp_path, *lines)
    assert (poses.times.tolist(), as_pose(poses.at(0.5), "").position) == ([0, 1], (2, 2, 3))


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#VALUE!", "#NAME?", "#####"])
def test_a_spreadsheets_error_is_no_comment(tmp_path, error):
    with pytest.raises(SourceError, match="line 4"):
        read(tmp_path, "#A comment", HEADER, ROWS[0], error + ROWS[1][1:])

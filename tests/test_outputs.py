import os

import pytest
from matplotlib.figure import Figure
from PIL import Image

from surehand import SurehandError
from surehand.utils.files import write_csv, write_text
from surehand.utils.outputs import PAGE, PICTURE, check_output, sole_writer, table
from surehand.visualization.pages import save_page
from surehand.visualization.picture import save_picture
from surehand.visualization.plots import save_figure

WRITERS = {
    "picture.png": (PICTURE, lambda path: save_picture(Image.new("RGB", (4, 4)), path)),
    "figure.png": (PICTURE, lambda path: save_figure(Figure((1, 1)), path)),
    "report.html": (PAGE, lambda path: save_page(path, "Title", "", [])),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_writer_replaces_its_own_file_and_no_other(tmp_path, name):
    (kind, write), path = WRITERS[name], tmp_path / name
    write(path)
    write(path)
    with pytest.raises(SurehandError, match="add `overwrite`"):
        check_output(path, kind, overwrite=False)
    Image.new("RGB", (4, 4)).save(path, "PNG")
    theirs = path.read_bytes()
    with pytest.raises(SurehandError, match="not from surehand"):
        write(path)
    assert path.read_bytes() == theirs


def test_an_input_is_never_replaced_under_any_of_its_names(tmp_path):
    write_csv(tmp_path / "t.csv", [{"trial": 1, "detector": "x"}])
    os.link(tmp_path / "t.csv", tmp_path / "hard.csv")
    (tmp_path / "soft.csv").symlink_to("t.csv")
    check_output(tmp_path / "t.csv", table("detector", "trial"), ["rtsp://camera", tmp_path])
    for name in ("t.csv", "hard.csv", "soft.csv"):
        with pytest.raises(SurehandError, match="is an input"):
            check_output(tmp_path / name, table("trial"), [tmp_path / "t.csv"])


def test_a_table_is_told_by_whole_names_in_its_header(tmp_path):
    write_csv(tmp_path / "t.csv", [{"trial": "detector", "my_detector": "x"}])
    assert table("my_detector").marks(tmp_path / "t.csv")
    assert not table("trial", "detector").marks(tmp_path / "t.csv")


def test_folders_broken_links_and_files_in_the_way_are_refused(tmp_path):
    (tmp_path / "link.png").symlink_to("nowhere")
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "link.png", tmp_path / "file/deep/a.png"):
        with pytest.raises(SurehandError, match="exists and is not"):
            check_output(path, PICTURE)


def test_a_second_writer_is_refused_until_the_first_ends(tmp_path):
    with sole_writer(tmp_path / "out"):
        with pytest.raises(SurehandError, match="Another run"), sole_writer(tmp_path / "out"):
            pass
        write_text(tmp_path / "out" / ("n" * 255), "the longest name")
    with sole_writer(tmp_path / "out"), sole_writer(tmp_path / "unused"):
        pass
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "n" * 255]

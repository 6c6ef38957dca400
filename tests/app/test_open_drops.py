from pathlib import Path

import pytest

from monai_siamgap.app.drops import keep_film, plain_path
from monai_siamgap.app.folders import Folders, choose_folders
from monai_siamgap.errors import UserError
from monai_siamgap.files import walk
from monai_siamgap.labels.tables import likely_headers
from monai_siamgap.labels.visits import Visit
from monai_siamgap.prediction.inputs import find_files
from monai_siamgap.radiographs.film_tags import FilmTags
from monai_siamgap.records.names import OTHER_KNEE, side_in_folder


def drop(results, name, content=b"film"):
    results.mkdir(parents=True, exist_ok=True)
    (upload := results / ".upload").write_bytes(content)
    return keep_film(upload, plain_path(name), results / "films")


def held(results):
    return {it.read_bytes(): it.relative_to(results / "films") for it in walk(results / "films")}


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("/P07/left knee/2020-03-02 Müller.dcm", "P07/left knee/2020-03-02 Müller.dcm"),
        ("../../a.png", "a.png"),
        ("a/ .. /./b.png", "a/b.png"),
        ("C:\\films\\a.png", "C_/films/a.png"),
        ("\\\\server\\share\\a.png", "server/share/a.png"),
        ("a\0b\n\u202e.png:stream", "a_b__.png_stream"),
        ("aux/NUL.png. ", "_aux/_NUL.png"),
    ],
)
def test_only_the_plain_parts_of_a_name_are_kept(name, kept):
    assert plain_path(name) == Path(kept)


@pytest.mark.parametrize(
    "name", ["", "../..", ".a.png", ".git/a.png", "DICOMDIR", "x/siamgap-journal.jsonl", "膝" * 70, "a/" * 30 + "b"]
)
def test_a_name_that_cannot_be_kept_is_refused_with_a_remedy(name):
    with pytest.raises(UserError, match=r"; (rename|shorten|open)"):
        plain_path(name)


def test_namesakes_stay_under_folders_that_say_nothing(tmp_path):
    assert [drop(tmp_path, "P1/a.png", it) for it in (b"1", b"2", b"1", b"2")] == [True, True, False, False]
    assert drop(tmp_path, "P1", b"3") and drop(tmp_path, "P1/a.png/b.png", b"4")
    films = held(tmp_path)
    assert len(films) == 4 and films[b"1"] == Path("P1/a.png") and films[b"2"].parts[2:] == ("P1", "a.png")
    added = Path(*films[b"2"].parts[:2])
    visit = Visit.of(added / "a", FilmTags(), "P1")
    assert not (visit.dates or visit.labels or visit.numbers or any(map(side_in_folder, added.parts)))


def test_no_link_is_followed(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (films := tmp_path / "out/films").mkdir(parents=True)
    (films / "folder").symlink_to(outside)
    (films / "a.png").symlink_to(outside / "a.png")
    assert drop(films.parent, "folder/b.png", b"1") and drop(films.parent, "a.png", b"2")
    assert not list(outside.iterdir()) and len(list((films / "dropped").rglob("*.png"))) == 2


@pytest.mark.parametrize("results", ["left", "right knees/out", "bilateral"])
def test_the_results_name_is_too_far_off_to_give_a_side(results, tmp_path):
    drop(tmp_path / results, "a.png")
    [film] = walk(tmp_path / results / "films")
    assert not any(side_in_folder(it.name) or OTHER_KNEE.search(it.name) for it in film.parents[:3])


@pytest.mark.parametrize(
    ("name", "header"), [("a.MHD. ", b"NDims = 2\nElementDataFile = ../b.raw\n"), ("a.nrrd", b"data file: b.raw\n")]
)
def test_a_header_that_points_at_another_file_is_refused(name, header, tmp_path):
    with pytest.raises(UserError, match="own pixels"):
        drop(tmp_path, name, header)
    assert drop(tmp_path, "a.mha", b"ElementDataFile = LOCAL\n") and len(held(tmp_path)) == 1


def test_what_the_folders_stand_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("knees").mkdir()
    Path("knees/a.png").touch()
    own = Folders(Path("siamgap-results"), Path("siamgap-results/films"))
    assert choose_folders(Path("knees"), None) == (Path("knees-results"), Path("knees"))
    assert choose_folders(None, None) == own and not own.need_grading()

    drop(own.results, "a.png")
    (own.results / "siamgap-study").mkdir()
    (own.results / "siamgap-study/flow.svg").touch()
    assert choose_folders(tmp_path / "knees/../siamgap-results", None) == own and own.need_grading()
    assert find_files(["siamgap-results"]) == [str(own.films / "a.png")]
    for folder, output, words in (
        (None, Path("knees"), "not an empty folder"),
        (Path("knees"), own.results, "not an empty folder"),
        (own.results, Path("new"), "leave --output out"),
        (Path("knees/a.png"), None, "not a folder"),
    ):
        with pytest.raises(UserError, match=words):
            choose_folders(folder, output)


@pytest.mark.parametrize("header", ["Bild;Befund;Arm", "file;Befund;Arm"])
def test_the_headers_to_choose_from_are_found_below_a_title(header, tmp_path):
    (table := tmp_path / "table.csv").write_text(f"Our knees, 2020\n{header}\na.png;2;A\n")
    assert likely_headers(table) == header.split(";")

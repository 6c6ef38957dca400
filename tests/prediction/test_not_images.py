import io
import shutil
import zipfile

import pytest

from monai_siamgap import UserError, predict
from monai_siamgap.cli import main
from monai_siamgap.prediction.not_images import not_images
from tests.support import read_rows


def zipped(name):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(name, "content")
    return stream.getvalue()


PLAIN = {
    "AUTORUN.INF": b"[autorun]\r\nopen=viewer.exe",
    "viewer.exe": b"MZ\x90\0" + bytes(600),
    "viewer.jar": zipped("Main.class"),
    "labels.csv": b"BMI,grade\n31,2",
    "index.htm": b"<img src='logo.png'>",
    "empty.log": b"",
    "knee.raw": b"\x08\0\x10\0",
    "other data.raw.gz": b"\x1f\x8b",
}
DOUBTFUL = {
    **dict.fromkeys(("a.zip", "a.7z", "a.pdf", "a.docx", "a.gif", "a.heic", "IM0001", "a.xyz", "alone.raw"), b"text"),
    "dicom.txt": bytes(128) + b"DICM",
    "png.exe": b"\x89PNG\r\n\x1a\n",
    "jpeg.log": b"\xff\xd8\xff\xe0",
    "heic.ini": b"\0\0\0\x18ftypheic",
    "zip.txt": zipped("IM1"),
    "unpacks.exe": b"MZ" + zipped("DICOM/IM1"),
    "page.html": b"<img src='data:image/png;base64,AAAA'>",
    "knee.mhd": b"NDims = 2\r\nElementDataFile = knee.raw\r\n",
    "other.nhdr": b"NRRD0004\ndata file: ./other data.raw.gz\n",
}


def test_only_what_plainly_holds_no_radiograph_is_passed_over(tmp_path):
    for name, content in (PLAIN | DOUBTFUL).items():
        (tmp_path / name).write_bytes(content)
    assert not_images([str(path) for path in tmp_path.iterdir()]) == {str(tmp_path / name) for name in PLAIN}


def test_they_are_counted_and_listed_and_no_refusal(grader, crops, tmp_path, caplog):
    (films := tmp_path / "cd").mkdir()
    (films / "AUTORUN.INF").write_bytes(PLAIN["AUTORUN.INF"])
    with pytest.raises(UserError, match="no images"):
        predict(films, tmp_path / "out", grader)
    shutil.copy(crops[0], films)
    assert main(["predict", str(films), "--output", str(tmp_path / "out")]) == 0
    assert "Files that are not images: 1" in caplog.text
    assert read_rows(tmp_path / "out/not_images.csv") == [{"file": str(films / "AUTORUN.INF")}]
    summary = predict(films, tmp_path / "out", grader)
    assert (summary.graded, summary.refused, len(read_rows(summary.table))) == (1, 0, 1)
    assert summary.not_images == (str(films / "AUTORUN.INF"),)
    (films / "AUTORUN.INF").unlink()
    predict(films, tmp_path / "out", grader)
    assert not (tmp_path / "out/not_images.csv").exists()

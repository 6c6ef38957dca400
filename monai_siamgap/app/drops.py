"""Where a dropped file is kept: below one folder, under the harmless parts of its name, and never over another file.

The name is kept because it tells sides, patients and visits, and because a label table matches by it.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from monai_siamgap.errors import UserError
from monai_siamgap.files import file_digest, is_stray
from monai_siamgap.records.names import OTHER_KNEE, side_in_folder
from monai_siamgap.results.detached import require_own_pixels
from monai_siamgap.results.layout import JOURNAL, STUDY

MOST_BYTES = 500_000_000
"""The limit of one upload."""

_LONGEST_PART, _LONGEST_NAME, _DEEPEST = 200, 700, 20  # in bytes, and in folders
_HARMFUL = re.compile(r'[<>:"|?*]')
_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[\d¹²³]|conin\$|conout\$) *(\..*)?", re.I)
# Paths are searched for sides, dates, visits and patients, and the folders that are added can spell none.
_ADDED, _LETTERS = "dropped", str.maketrans("0123456789abcdef", "bcdfghjkmnpqstvz")


def plain_path(name: str) -> Path:
    """What is kept of a dropped file's name: a relative path of plain parts.

    Raises:
        UserError: if the name is too long, or ``predict`` would pass over a file of this name.
    """
    printable = "".join(it if it.isprintable() else "_" for it in name)
    parts = [part for it in re.split(r"[/\\]", _HARMFUL.sub("_", printable)) if (part := it.strip().rstrip(". "))]
    if not parts:
        raise UserError("the file has no name; rename it")
    if any(map(is_stray, parts)):
        raise UserError("hidden files and a system's own are not graded; rename it if it is a film")
    if not {JOURNAL, STUDY}.isdisjoint(map(str.lower, parts)):
        raise UserError("this belongs to a results folder; open that with siamgap open FOLDER")
    sizes = [len(os.fsencode(it)) for it in parts]
    if max(sizes) > _LONGEST_PART or sum(sizes) > _LONGEST_NAME or len(parts) > _DEEPEST:
        raise UserError("the name is too long, or lies in too many folders; shorten it")
    return Path(*(f"_{it}" if _DEVICE.fullmatch(it) else it for it in parts))


def keep_film(upload: Path, name: Path, films: Path) -> bool:
    """Move a whole upload below ``films``, under a :func:`plain_path`. False if it is there already.

    Raises:
        UserError: if the file is a header that points at another file.
    """
    require_own_pixels(name.name, upload.read_bytes)
    digest = file_digest(upload)
    films.mkdir(exist_ok=True)
    with FileLock(films / ".lock"):
        for place in _places(films, name, digest):
            way = [it for it in (place, *place.parents) if it != films and it.is_relative_to(films)]
            if any(it.is_symlink() for it in way) or any(it.is_file() for it in way[1:]):
                continue
            if not place.exists():
                place.parent.mkdir(parents=True, exist_ok=True)
                upload.rename(place)
                return True
            if place.is_file() and file_digest(place) == digest:
                return False
    raise UserError("another file has this name and place; rename it")


def _places(films: Path, name: Path, digest: str) -> Iterator[Path]:
    """The usual place, and then one for a namesake. Two added folders keep the results' name from giving a side."""
    above = [it.name for it in films.absolute().parents[:2]]
    could_tell = any(side_in_folder(it) or OTHER_KNEE.search(it) for it in above)
    yield films / _ADDED / "files" / name if could_tell else films / name
    yield films / _ADDED / digest[:16].translate(_LETTERS) / name

"""Where a film is kept. Its content decides that, and no text of a sender's is ever part of a path."""

import hashlib
from pathlib import Path, PureWindowsPath

from monai_siamgap.radiographs.reading import IMAGE_SUFFIXES
from monai_siamgap.records.names import OTHER_KNEE, side_in_text, stem
from monai_siamgap.results.detached import require_own_pixels

FILMS = "films"
# Paths are searched for sides, dates and patients' ids, and these letters can spell none.
_DIGITS, _LETTERS = "0123456789abcdef", "bcdfghjkmnpqstvz"
_KEY_LENGTH = 16


def film_name(content: bytes, ending: str) -> str:
    """The same for the same bytes. The ``ending`` is ``.dcm``, or :func:`upload_ending`'s."""
    digest = hashlib.sha256(content)
    digest.update(ending.encode())
    return digest.hexdigest()[:_KEY_LENGTH].translate(str.maketrans(_DIGITS, _LETTERS)) + ending


def film_key(name: str) -> str:
    """The key of a film's record, pictures and DICOM results."""
    return name[:_KEY_LENGTH].translate(str.maketrans(_LETTERS, _DIGITS))


def film_path(name: str) -> Path:
    """From the store. It lies three folders deep, so that the store's own name is too far off to give a side."""
    return Path(FILMS, name[0], name[1], name)


def film_pattern(key: str) -> str:
    """Finds the film of a key from the store, whatever its ending."""
    return film_path(key.translate(str.maketrans(_DIGITS, _LETTERS)) + "*").as_posix()


def instance_hash(uid: str) -> str | None:
    """What all versions of a DICOM film have in common, before their pixels are known; None without a UID."""
    return hashlib.sha256(ascii(uid).encode()).hexdigest()[:24] if uid else None


def result_names(key: str) -> tuple[str, str]:
    """The files of a film's Structured Report and its Secondary Capture."""
    return f"{key}-sr.dcm", f"{key}-sc.dcm"


def upload_ending(file_name: str, content: bytes) -> str:
    """What ``predict`` would learn from an upload's name, in fixed words: its side and its format.

    Raises:
        UserError: if the file would have its reader open another file on this machine.
    """
    path = Path(PureWindowsPath(file_name).name)
    suffix = next((it for it in IMAGE_SUFFIXES if path.name.lower().endswith(it)), "")
    require_own_pixels(suffix, lambda: content)
    if OTHER_KNEE.search(stem(path)):
        return f"-comparison{suffix}"
    return {"R": "-right", "L": "-left", "": ""}[side_in_text(stem(path))] + suffix

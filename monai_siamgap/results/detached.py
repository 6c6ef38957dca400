"""MetaImage and NRRD headers whose pixels are in other files."""

import re
from collections.abc import Callable
from pathlib import Path

from monai_siamgap.errors import UserError
from monai_siamgap.radiographs.slices import ITK_SUFFIXES

DATA_LINE = re.compile(rb"(?im)^(?:ElementDataFile[ \t]*=|data ?file:)[ \t]*(.*?)[ \t\r]*$")
_ANY_MENTION = re.compile(rb"(?:element)?data ?file(?: = LOCAL\r?\n)?", re.I)


def require_own_pixels(name: str, content: Callable[[], bytes]) -> None:
    """Refuse an upload that, under this name, would have its reader open another file on this machine."""
    if name.lower().endswith(ITK_SUFFIXES):
        own_pixels = [b"ElementDataFile = LOCAL"] if name.lower().endswith((".mha", ".mhd")) else []
        if [it.rstrip() for it in _ANY_MENTION.findall(content())] != own_pixels:
            raise UserError("the file is no header with its own pixels; save the image as one .mha or .nrrd file")


def data_files(header: Path) -> list[Path]:
    """The files that a ``.mhd`` or ``.nhdr`` header takes its pixels from; none for any other file."""
    if header.suffix.lower() not in (".mhd", ".nhdr"):
        return []
    try:
        if not header.is_file():
            return []
        with header.open("rb") as stream:
            text = stream.read(1 << 20)
        if not (line := DATA_LINE.search(text)):
            return []
        names = [line[1]]
        if re.match(rb"LIST\b(?!\.)", line[1]):
            names = text[line.end() :].splitlines()
        elif numbered := re.fullmatch(rb"(\S*%\d*d\S*)\s+(\d+)\s.*", line[1]):  # a radiograph has only one slice
            names = [numbered[1] % int(numbered[2])]
        paths = (header.parent / name.strip().decode(errors="surrogateescape") for name in names)
        return [path for path in paths if path.is_file()]
    except (OSError, TypeError, ValueError):  # the reader says what is wrong with it
        return []

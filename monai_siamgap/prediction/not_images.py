"""Files that plainly hold no radiograph, such as the viewer on a patient's CD. In doubt, a file is not one of them."""

import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from monai_siamgap.radiographs.reading import IMAGE_SUFFIXES
from monai_siamgap.radiographs.tags import is_dicom
from monai_siamgap.results.detached import data_files

_PROGRAMS = {".exe", ".dll", ".ocx", ".sys", ".so", ".dylib", ".jar", ".class", ".pdb", ".bat", ".cmd", ".sh", ".ps1"}
_PROGRAMS |= {".vbs", ".js", ".css", ".py", ".r", ".lnk", ".url", ".ttf", ".otf", ".woff", ".woff2", ".chm", ".hlp"}
_SETTINGS = {".inf", ".ini", ".cfg", ".conf", ".config", ".manifest", ".properties", ".plist", ".yaml", ".yml", ".toml"}
_TEXTS = {".txt", ".md", ".log", ".csv", ".tsv", ".md5", ".sha1", ".sha256", ".xsl", ".xsd", ".dtd"}
_MARKUP = {".htm", ".html", ".xml", ".json"}
_SUFFIXES = _PROGRAMS | _SETTINGS | _TEXTS | _MARKUP

# How images begin, and the archives and documents that can hold them.
_SIGNATURE = re.compile(
    rb"""\x89PNG | \xff\xd8\xff | II[*+]\0 | MM\0[*+] | RIFF | BM.{4}\0{4} | GIF8[79]a | P[1-7]\s+[\d\#W] | 8BPS
    | .{4}(ftyp | jP\ \  | JXL\ ) | \xff\x4f\xff\x51 | \xff\x0a
    | NRRD000 | (ObjectType|NDims)\s*= | .{344}n[+i]1\0 | .{4}n[+i]2\0 | \x93NUMPY | \x89HDF
    | PK\x03\x04 | \x1f\x8b | BZh\d | \xfd7zXZ | 7z\xbc\xaf | Rar! | \x28\xb5\x2f\xfd | MSCF | .{257}ustar
    | %PDF | \xd0\xcf\x11\xe0 | \{\\rtf""",
    re.VERBOSE | re.DOTALL,
)
# A picture inside a web page, or DICOM's pixel data in JSON or XML.
_EMBEDDED = re.compile(rb"data:image/(?!svg|x-icon)|7FE0,?0010", re.IGNORECASE)


def not_images(files: Sequence[str]) -> set[str]:
    """Those of some files that are programs, settings or text, or hold the pixels of a header among them."""
    data = {os.path.realpath(path) for file in files for path in data_files(Path(file))}
    return {file for file in files if _is_no_image(Path(file), bool(data) and os.path.realpath(file) in data)}


def _is_no_image(path: Path, is_data: bool) -> bool:
    suffix = path.suffix.lower()
    try:
        if not (is_data or suffix in _SUFFIXES) or not path.is_file():
            return False
        if is_data:  # bare pixels can begin like anything
            return not path.name.lower().endswith(IMAGE_SUFFIXES)
        with path.open("rb") as stream:
            start = stream.read(1 << 20 if suffix in _MARKUP else 512)
        if is_dicom(path) or (suffix in _MARKUP and _EMBEDDED.search(start)):
            return False
        if suffix in (".exe", ".jar") and zipfile.is_zipfile(path):  # a program, or an archive that unpacks itself
            with zipfile.ZipFile(path) as archive:
                names = [name.lower() for name in archive.namelist()]
            return any(name.endswith(".class") for name in names) and not any(name.endswith(".dcm") for name in names)
        return not _SIGNATURE.match(start)
    except (OSError, zipfile.BadZipFile):
        return False

"""Sides as people write them in file names, folder names and descriptions."""

import re
from pathlib import Path

_SPELLED = {
    "R": "right rt rechts rechtes rechter droit droite derecha derecho direita direito destra destro",
    "L": "left lt links linkes linker gauche izquierda izquierdo esquerda esquerdo sinistra sinistro",
}
_SIDE_OF = {word: side for side, words in _SPELLED.items() for word in words.split()}
_KNEE = "knees?|knie|genou|rodilla|joelho|ginocchio"
_VIEW = "ap|pa|frontal|lat|lateral|standing|wb|rosenberg|tunnel|flexion|view"
_LONE_LETTER = re.compile(rf"(?:\d|{_KNEE})[ ._-]*([lr])(?:$|[ ._-]*(?:{_VIEW}|{_KNEE})(?![a-z]))", re.I)
_BOTH_LETTERS = re.compile(r"(?<![a-z])[lr][ _&+-]+[lr]$", re.I)
_HASH = re.compile(r"[a-z\d]{16,}$", re.I)


def stem(path: Path) -> str:
    """A file's name without its extensions. The numbers of a DICOM UID are not extensions."""
    return re.sub(r"(\.[a-z][a-z\d]{1,4})+$", "", path.name, flags=re.I)


def side_in_text(text: str) -> str:
    """``R`` or ``L`` if a file's name or a description gives one side alone.

    A lone letter is as likely an initial. It counts after a number or "knee", and before nothing or a view.
    """
    sides = {_SIDE_OF[word] for word in _words(text) if word in _SIDE_OF}
    sides |= {letter.upper() for letter in _LONE_LETTER.findall(text)}
    return sides.pop() if len(sides) == 1 and not (_BOTH_LETTERS.search(text) or _HASH.search(text)) else ""


def side_in_folder(name: str) -> str:
    """The side that a folder's name spells out, if it says little else: ``P07 left knee``, but not ``left over``."""
    words = _words(re.sub(r"[^\W_]*\d[^\W_]*", " ", name))
    rest = [word for word in words if not re.fullmatch(f"{_KNEE}|{_VIEW}|legs?|side|xr|x|rays?|views", word)]
    return _SIDE_OF.get(rest[0], "") if len(rest) == 1 else ""


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(f"({_KNEE})", r" \1 ", text.lower()))

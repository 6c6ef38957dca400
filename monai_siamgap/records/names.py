"""Sides as people write them in file names, folder names and descriptions."""

import re
from pathlib import Path

_ENGLISH = {"right": "R", "rt": "R", "left": "L", "lt": "L"}
_OTHER_LANGUAGES = {
    **dict.fromkeys(
        [
            "rechts",
            "rechtes",
            "rechter",
            "droit",
            "droite",
            "derecha",
            "derecho",
            "direita",
            "direito",
            "destra",
            "destro",
        ],
        "R",
    ),
    **dict.fromkeys(
        [
            "links",
            "linkes",
            "linker",
            "gauche",
            "izquierda",
            "izquierdo",
            "esquerda",
            "esquerdo",
            "sinistra",
            "sinistro",
        ],
        "L",
    ),
}
OTHER_KNEE = re.compile(r"comparison|contralateral|bilateral|(?<![a-z])both(?![a-z])", re.I)
"""Words after which a side may not be this film's."""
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
    words = _words(re.sub("up[ _-]right", "", text, flags=re.I))
    # Links and Droit are surnames too.
    is_of_a_knee = re.search(_KNEE, text, re.I) or side_in_folder(text)
    known = _ENGLISH | _OTHER_LANGUAGES if is_of_a_knee else _ENGLISH
    sides = {known[word] for word in words if word in known} | {it.upper() for it in _LONE_LETTER.findall(text)}
    is_doubtful = any(pattern.search(text) for pattern in (_BOTH_LETTERS, _HASH, OTHER_KNEE))
    return sides.pop() if len(sides) == 1 and not is_doubtful else ""


def side_in_folder(name: str) -> str:
    """The side that a folder's name spells out, if it says little else: ``P07 left knee``, but not ``left over``."""
    words = _words(re.sub(r"[^\W_]*\d[^\W_]*", " ", name))
    rest = [word for word in words if not re.fullmatch(f"{_KNEE}|{_VIEW}|legs?|side|xr|x|rays?|views", word)]
    return (_ENGLISH | _OTHER_LANGUAGES).get(rest[0], "") if len(rest) == 1 else ""


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(f"({_KNEE})", r" \1 ", text.lower()))

"""Which way up a DICOM image is stored, and from where it was taken."""

import re
from typing import NamedTuple, Self

import numpy as np
from pydicom import Dataset

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.radiographs.tags import numbers, text, values

_OPPOSITE = dict(zip("LRPAHF", "RLAPFH", strict=True))
_ORIENTATIONS = {(one, other) for one in _OPPOSITE for other in _OPPOSITE if other not in (one, _OPPOSITE[one])}
# DICOM's CID 4010, as SNOMED CT codes and as the SNOMED RT codes that older systems write
_VIEW_CODES = {
    "frontal": "399348003 272479007 399033003 R-10206 R-40888 R-10214 R-10202",
    "lateral": "399067008 399173006 399198007 399260004 399352003 30730003"
    " R-102CD R-10236 R-10232 R-10224 R-10228 G-A145",
    "oblique": "399182000 260426006 260427002 399184004 399236003 399312000 399059000 399160007 399099002 399368009"
    " 399135007 399356000 399006002 399038007 399225005 399288005 R-102C1 R-40782 R-40783 R-10238 R-10234 R-10208"
    " R-10216 R-10204 R-10230 R-10226 R-10220 R-40985 R-10212 R-10210 R-10250 R-10248",
    "skyline": "399110001 399061009 399004004 399132005 399325008 399162004 399196006"
    " R-102C2 R-10241 R-10246 R-10252 R-10254 R-10242 R-10244",
}
# View Position's defined terms, and what systems write in their place
_VIEW_TERMS = {
    "lateral": "LL RL LLD RLD LAT LATERAL ML LM",
    "oblique": "LLO RLO LAO RAO LPO RPO OBL OBLIQUE",
    "skyline": "SKYLINE SUNRISE MERCHANT AXIAL TANGENTIAL TAN",
}


class Orientation(NamedTuple):
    """Where an image's rows and columns run, in DICOM's letters (``L``, ``F`` and so on). Empty where unknown."""

    rightward: str = ""
    downward: str = ""

    @classmethod
    def of(cls, header: Dataset | None) -> Self:
        """As stored: by Patient Orientation and by the direction cosines. Where they disagree, it is unknown."""
        told = [tuple(word[0] for word in text(header, "PatientOrientation").split())]
        if len(cosines := numbers(header, "ImageOrientationPatient")) == 6 and cosines != [1, 0, 0, 0, 1, 0]:
            told.append((_letter(cosines[:3]), _letter(cosines[3:])))  # converters fill in that axial plane
        valid = set(told) & _ORIENTATIONS
        return cls(*valid.pop()) if len(valid) == 1 else cls()

    def turned(self, turns: int) -> "Orientation":
        """Of the image after some quarter turns anticlockwise."""
        once = Orientation(self.downward, _OPPOSITE.get(self.rightward, ""))
        return once.turned(turns - 1) if turns else self

    @property
    def turns_to_upright(self) -> int:
        """The quarter turns anticlockwise that bring the feet to the bottom."""
        return next((turns for turns in range(4) if self.turned(turns).downward == "F"), 0)


def _letter(direction: list[float]) -> str:
    axis = int(np.abs(direction).argmax())
    return ("RAF", "LPH")[direction[axis] > 0][axis] if direction[axis] else ""


def require_frontal(header: Dataset) -> None:
    """Refuse an image whose tags give another view than AP or PA."""
    if view := _view(header):
        raise Refusal(ReasonCode.VIEW, f"the DICOM tags say {view} view; give a frontal (AP or PA) film")


def _view(header: Dataset) -> str:
    words = re.findall("[A-Z]+", text(header, "ViewPosition"))
    for item in values(header, "ViewCodeSequence"):
        code = text(item, "CodeValue")
        coded = next((view for view, codes in _VIEW_CODES.items() if code in codes.split()), None)
        if coded is None:  # a local code, which only its meaning explains
            words += re.findall("[A-Z]+", text(item, "CodeMeaning"))
        elif coded != "frontal":
            return coded
    for view, terms in _VIEW_TERMS.items():
        if set(words) & set(terms.split()):
            return view
    directions = set(Orientation.of(header))
    return "" if not directions & {"A", "P"} else "lateral" if directions & {"H", "F"} else "skyline"

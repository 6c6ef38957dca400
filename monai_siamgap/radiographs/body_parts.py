"""Which part of the body a film's tags name."""

import re

from pydicom import Dataset

from monai_siamgap.radiographs.tags import text, values
from monai_siamgap.records.films import BodyPart

_KNEE = re.compile(r"KNEE|KNIE|GENOU|RODILLA|JOELHO|GINOCCHI|PATELL|KOLAN|KOLEN|\bKN[ÄÆE]\b|КОЛЕН|膝|무릎")
_MAY_HOLD_A_KNEE = re.compile(
    r"\b(LEGS?|BEIN|JAMBE|PIERNA|HKA|THIGH|CALF|FEMUR|TIB|TIBIA|FIBULA|LOW(ER)? ?(LIMB|EXM|EXTREMIT\w*))\b"
    r"|\bHIPS?( TO)? ANKLE"
)
# DICOM's defined terms for radiography, and the usual words of descriptions
_OTHER_PART = re.compile(
    r"\b(CHEST\w*|CXR|T[HO]+RAX|TÓRAX|TORACE|LUNGE?|HEART|RIB|STERNUM|BREAST|ABD|ABDOME\w*|ADDOME|KUB|BLADDER"
    r"|PELVIS|BECKEN|BASSIN|BACINO|HIP|HIPJOINT|H(Ü|UE)FTE|HANCHE|CADERA|SACRUM|COCCYX|SIJOINT|\w{0,2}SPINE|[HBL]WS"
    r"|RACHIS|COLUMNA|SKULL|HEAD|HEADNECK|NECK|FACE|JAW|MANDIBLE|MAXILLA|SINUS(ES)?|ORBIT|NOSE|TMJ|ZYGOMA|SHOULDER"
    r"|SCHULTER|[EÉ]PAULE|HOMBRO|CLAVICLE|SCAPULA|ACJOINT|HUMERUS|ARM|UPPERARM|UP EXM|ELBOW|ELLEN?BOGEN|COUDE|CODO"
    r"|FOREARM|RADIUS|ULNA|RADIUSULNA|WRIST|HANDGELENK|POIGNET|HAND|MANO|FINGER|THUMB|ANKLE|SPRUNGGELENK|CHEVILLE"
    r"|TOBILLO|CALCANEUS|HEEL|FOOT|FEET|FUSS|PIED|TOE)S?\b"
)


def body_part(header: Dataset) -> BodyPart:
    """``knee`` or ``other``; or empty, if the tags name no part that is known here, or one that may hold a knee.

    The image's own tags outrank its study's, which may be of several parts.
    """
    regions = [text(region, "CodeMeaning") for region in values(header, "AnatomicRegionSequence")]
    own = _words(text(header, "BodyPartExamined"), text(header, "SeriesDescription"), *regions)
    every = _words(own, text(header, "StudyDescription"), text(header, "ProtocolName"))
    words = own if _names_another_part(own) else every
    return "knee" if _KNEE.search(words) else "other" if _names_another_part(words) else ""


def _words(*texts: str) -> str:
    return re.sub(r"[\W_]+", " ", " ".join(texts))


def _names_another_part(words: str) -> bool:
    return bool(_OTHER_PART.search(words) and not _MAY_HOLD_A_KNEE.search(words) and not _KNEE.search(words))

"""Which part of the body a film's tags name."""

import re

from pydicom import Dataset

from monai_siamgap.radiographs.tags import text, values
from monai_siamgap.records.films import BodyPart

_KNEE = re.compile(r"KNEE(?!L)|\bKN\b|KNIE|GENOU|RODILLA|JOELHO|GINOCCHI|PATELL|KOLAN|KOLEN|\bKN[ÄÆE]\b|КОЛЕН|膝|무릎")
_MAY_HOLD_A_KNEE = re.compile(
    r"\b(LEGS?|BEIN|JAMBE|PIERNA|HKA|THIGH|CALF|FEMUR|TIB|TIBIAL?|FIBULAR?|LOW(ER)? ?(LIMB|EXM|EXTREMIT\w*))\b"
    r"|ROSENBERG|\bHIPS?( TO)? ANKLE"
)
_DOCUMENT = re.compile(r"\b(CONSENT|FORM|DOCUMENT|PAPERWORK|REQUEST|REPORT)S?\b")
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
    """``knee`` or ``other``; or empty, if the tags name no part that is known here, or leave a doubt.

    The image's own tags outrank its series', and those its study's, which may be of several parts.
    """
    regions = [text(region, "CodeMeaning") for region in values(header, "AnatomicRegionSequence")]
    levels = (
        [text(header, "BodyPartExamined"), *regions],
        [text(header, "SeriesDescription")],
        [text(header, "StudyDescription"), text(header, "ProtocolName")],
    )
    said = [named for level in levels if (named := _named(re.sub(r"[\W_]+", " ", " ".join(level))))]
    if next((it - {"leg"} for it in said if it != {"leg"}), None) == {"knee"}:
        return "knee"
    # Consoles keep a stale part, so another one does not outrank a tag that names the knee alone.
    return "other" if said and said[0] == {"other"} and {"knee"} not in said else ""


def _named(words: str) -> set[str]:
    kinds = {"knee": _KNEE, "leg": _MAY_HOLD_A_KNEE, "document": _DOCUMENT, "other": _OTHER_PART}
    return {kind for kind, pattern in kinds.items() if pattern.search(words)}

"""Which part of the body a film's tags name."""

import re

from pydicom import Dataset

from monai_siamgap.radiographs.tags import text, values
from monai_siamgap.records.films import BodyPart
from monai_siamgap.records.ids import unless_placeholder

_KNEE = re.compile(r"KNEE|KNIE|GENOU|RODILLA|JOELHO|GINOCCHI|PATELL")
_MAY_HOLD_A_KNEE = re.compile(r"^$|LEG|EXTREM|LOW.*(LIMB|EXM)|THIGH|CALF|FEMUR|TIBIA|FIBULA|JOINT|UNKNOWN|OTHER")
_OTHER_PART = re.compile(
    r"\b(CHEST|THORAX|LUNG|RIB|ABDOMEN|PELVIS|HIP|\w?SPINE|SKULL|HEAD|NECK|SHOULDER|HUMERUS|ELBOW|FOREARM|WRIST|HAND"
    r"|FINGER|ANKLE|FOOT|FEET|TOE)S?\b"
)


def body_part(header: Dataset) -> BodyPart:
    """``knee`` if any tag says so; ``other`` if they name only parts without one; and else empty."""
    part = unless_placeholder(text(header, "BodyPartExamined"))
    words = [part, *(text(header, tag) for tag in ("SeriesDescription", "StudyDescription", "ProtocolName"))]
    words += [text(region, "CodeMeaning") for region in values(header, "AnatomicRegionSequence")]
    described = " ".join(words).replace("_", " ")
    if not _MAY_HOLD_A_KNEE.search(part) and not _KNEE.search(part):  # the image's own tag outranks its study's
        return "knee" if _KNEE.search(text(header, "SeriesDescription")) else "other"
    return "knee" if _KNEE.search(described) else "other" if _OTHER_PART.search(described) else ""

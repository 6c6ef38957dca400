"""What a film's DICOM tags say of its patient and its visit, and the little of it that a results folder keeps."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydicom.filereader import read_partial
from pydicom.tag import Tag

from monai_siamgap.labels.visits import VISIT_TAGS, tagged_date
from monai_siamgap.radiographs.tags import is_dicom, silence_pydicom
from monai_siamgap.records.ids import identity

TIME_TAGS = ("AcquisitionTime", "ContentTime", "SeriesTime", "StudyTime")
SIDE_TAGS = ("ImageLaterality", "Laterality")
_TAGS = {name: Tag(name) for name in ("PatientID", *VISIT_TAGS, *TIME_TAGS, *SIDE_TAGS)}
_LAST_TAG = int(max(_TAGS.values()))
_PLACEHOLDER = re.compile(r"anon(ym(ous|i[sz]ed)?)?|unknown|none|null|n/?a|no_?id|removed|0|x+|\W*")


def film_tags(path: Path) -> dict[str, str]:
    """The tags that tell a film's patient, visit, time and side. None if it is no DICOM file."""
    tags = {}
    with silence_pydicom(), suppress(Exception):  # a damaged file is refused, with its reason, when its pixels are read
        if is_dicom(path):
            with path.open("rb") as stream:
                header = read_partial(stream, lambda tag, *_: int(tag) > _LAST_TAG, force=True)
            for name, tag in _TAGS.items():
                with suppress(Exception):  # one malformed tag does not hide the others
                    if tag in header:
                        tags[name] = str(header[tag].value or "")
    return tags


def tagged_patient(tags: Mapping[str, str]) -> str:
    """The Patient ID, unless it is a word that an anonymiser gives to everyone."""
    patient = tags.get("PatientID", "").strip(" \0")
    return "" if _PLACEHOLDER.fullmatch(identity(patient)) else patient


def pseudonym(patient: str, salt: Sequence[str]) -> str:
    """A hash of a patient's id. The salt is a run's ``inputs``, which all its shards share and other studies do not."""
    return hashlib.sha256(ascii((*salt, identity(patient))).encode()).hexdigest()[:16]


def journal_note(tags: Mapping[str, str], salt: Sequence[str]) -> dict[str, str]:
    """The ``patient`` as a pseudonym and the ``date``, where the tags give them. They outlive the film."""
    patient = tagged_patient(tags)
    note = {"patient": patient and pseudonym(patient, salt), "date": tagged_date(tags)}
    return {name: value for name, value in note.items() if value}

"""What a film's DICOM tags say of its patient, its visit and its side."""

import datetime
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydicom import Dataset

from monai_siamgap.files import short_hash
from monai_siamgap.radiographs.body_parts import body_part
from monai_siamgap.radiographs.orientation import Orientation
from monai_siamgap.radiographs.tags import header_if_any, text, values
from monai_siamgap.records.dates import readings
from monai_siamgap.records.films import BodyPart
from monai_siamgap.records.ids import identity, unless_placeholder

_DATES = ("StudyDate", "AcquisitionDate", "AcquisitionDateTime", "SeriesDate")
_TIMES = ("AcquisitionTime", "ContentTime", "SeriesTime", "StudyTime")
_TIME_POINTS = ("ClinicalTrialTimePointID", "ClinicalTrialTimePointDescription")
_DESCRIPTIONS = (
    *("SeriesDescription", "StudyDescription", "ProtocolName", "BodyPartExamined"),
    *("AcquisitionDeviceProcessingDescription", "PerformedProcedureStepDescription"),
)
_DAYS = {"D": 1, "W": 7, "M": 30.44, "Y": 365.25, "": 365.25}
_BIRTH_CYCLE = 251  # days; no whole number of years within a lifetime is a multiple of it


@dataclass(frozen=True, slots=True)
class FilmTags:
    """Each is empty where the file does not say, and all are for a file that is not DICOM.

    Attributes:
        patient_id, accession, study_uid: as they are written.
        issuer, sex, birth_date: what else tells two patients of one id apart. A placeholder counts as empty.
        age: in years; 0 if it is not known.
        body_part: ``knee``, ``other`` or empty.
        dates: the Study Date first, and then the others that tell the day of the examination.
        time: of the acquisition, or else the next best, as HHMMSS.
        time_points: a clinical trial's names for the visit.
        image_laterality, laterality: of the image, and of its series.
        descriptions: in upper case: that of the series, and then all others that may name a side.
        orientation: of the pixels as they are stored.
    """

    patient_id: str = field(default="", repr=False)
    accession: str = field(default="", repr=False)
    study_uid: str = field(default="", repr=False)
    issuer: str = field(default="", repr=False)
    sex: str = field(default="", repr=False)
    birth_date: datetime.date | None = field(default=None, repr=False)
    age: float = field(default=0, repr=False)
    body_part: BodyPart = ""
    dates: tuple[datetime.date, ...] = ()
    time: str = ""
    time_points: tuple[str, ...] = ()
    image_laterality: str = ""
    laterality: str = ""
    descriptions: tuple[str, ...] = field(default=(), repr=False)
    orientation: Orientation = Orientation()  # noqa: RUF009 (a tuple)

    @classmethod
    def of(cls, header: Dataset | None) -> Self:
        """Parse a header."""
        if header is None:
            return cls()
        dates = _dates(header, _DATES) or _dates(header, ["ContentDate"])  # that may be the date of a later copy
        births, sex = _dates(header, ["PatientBirthDate"]), text(header, "PatientSex")
        return cls(
            patient_id=_as_written(header, "PatientID"),
            accession=_as_written(header, "AccessionNumber"),
            study_uid=_as_written(header, "StudyInstanceUID"),
            issuer=unless_placeholder(text(header, "IssuerOfPatientID")),
            sex=sex[0] if sex in ("F", "M", "FEMALE", "MALE") else "",
            birth_date=births[0] if births and births[0] < min(dates, default=datetime.date.today()) else None,
            age=_stated_age(header) or (_years(births[0], dates[0]) if births and dates else 0),
            body_part=body_part(header),
            dates=dates,
            time=next((time.replace(":", "") for tag in _TIMES if (time := text(header, tag))), ""),
            time_points=tuple(filter(None, (_as_written(header, tag) for tag in _TIME_POINTS))),
            image_laterality=text(header, "ImageLaterality"),
            laterality=text(header, "Laterality"),
            descriptions=tuple(text(header, tag) for tag in _DESCRIPTIONS),
            orientation=Orientation.of(header),
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        """The tags of any file."""
        return cls.of(header_if_any(path))

    @property
    def patient(self) -> str:
        """The Patient ID, unless it is a word that an anonymiser gives to everyone."""
        return unless_placeholder(self.patient_id)

    @property
    def date(self) -> str:
        """The first of the dates, as YYYY-MM-DD."""
        return self.dates[0].isoformat() if self.dates else ""

    @property
    def is_child(self) -> bool:
        """Whether the patient is known to be under 18."""
        return 0 < self.age < 18

    def marks(self, salt: Sequence[str]) -> tuple[str, ...]:
        """Hashes of the id's exact spelling, its issuer, the sex and the birth date; empty for what is not known.

        They show whether two films differ in these. Anyone could try all dates against a hash, so only the birth's day
        in a cycle goes into it, which some date of every year shares.
        """
        birth = str(self.birth_date.toordinal() % _BIRTH_CYCLE) if self.birth_date else ""
        facts = (self.patient, self.issuer, self.sex, birth)
        return tuple(it and short_hash([*salt, self.patient, it])[:8] for it in facts) if self.patient else ()

    @property
    def is_bilateral(self) -> bool:
        """Whether the image is said to show both knees."""
        return (self.image_laterality.strip("U") or self.laterality) == "B"


def pseudonym(patient: str, salt: Sequence[str]) -> str:
    """A hash of a patient's id, if any. The salt is a run's ``inputs``, which only its own shards share."""
    return patient and hashlib.sha256(ascii((*salt, identity(patient))).encode()).hexdigest()[:16]


def _as_written(header: Dataset, keyword: str) -> str:
    return "\\".join(map(str, values(header, keyword))).strip(" \0")


def _stated_age(header: Dataset) -> float:
    match = re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", text(header, "PatientAge"))
    return int(match[1]) * _DAYS[match[2]] / _DAYS["Y"] if match else 0


def _years(birth: datetime.date, day: datetime.date) -> int:
    return max(day.year - birth.year - ((day.month, day.day) < (birth.month, birth.day)), 0)


def _dates(header: Dataset, keywords: Sequence[str]) -> tuple[datetime.date, ...]:
    """Anonymisers write 19000101 and the like for no date."""
    cells = (re.sub("[.-]", "", cell)[:8] for keyword in keywords if (cell := text(header, keyword)))
    return tuple(day for cell in cells for day in readings(cell).values() if day.year > 1901)

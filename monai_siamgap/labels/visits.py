"""Which visit a film is of, by its tags and its path, and whether that is a row's visit."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Self

from monai_siamgap.labels.tables import LabelRow
from monai_siamgap.radiographs.film_tags import FilmTags
from monai_siamgap.records.dates import DATE_IN_NAME, dates_in_name
from monai_siamgap.records.ids import identity, without_side

_UNITS = {
    "visit": "v|vis|visit",
    "point": "t|tp|timepoint|time point",
    "month": "m|mo|mos|months?",
    "year": "y|yrs?|years?",
    "week": "w|wks?|weeks?",
    "day": "days?",
    "followup": "fu|follow ?up",
}
_UNIT = "|".join(_UNITS.values())
_AFTER_NUMBER = "|".join(_UNITS[unit] for unit in ("month", "year", "week", "day"))
# Matched against what _words gives, in which one space stands between all words and numbers.
_LABEL = re.compile(
    rf"\b(?:(?P<unit>{_UNIT}) (?P<number>\d{{1,3}})(?! (?:{_AFTER_NUMBER})\b)"
    rf"|(?P<count>\d{{1,3}}) (?P<of>{_AFTER_NUMBER})"
    r"|(?P<baseline>base ?line|bl)|follow ?up|screening|(?:pre|post) ?op|(?:19|20)\d\d)\b"
)
_VIEWS = r"lat|lateral|sky|skyline|sunrise|merchant|axial|patella|ap|pa|frontal|knees?|left|right|l|r"
_SHORTEST_ACCESSION_IN_PATH = 4
_DAYS = {"day": 1, "week": 7, "month": 30.44}
_FIRST, _LATER = ("screening", "preop", "baseline"), ("postop", "followup")


def _words(text: str) -> str:
    """Words in lower case and numbers without leading zeros, with one space between them."""
    return " ".join(map(identity, re.findall(r"\d+|[^\W\d_]+", text)))


@lru_cache(4096)
def _labels_in(text: str) -> frozenset[str]:
    """The usual labels of visits in a text, spelled one way: ``12m``, ``Month 12`` and ``1 year`` are the same."""
    labels = set()
    for match in _LABEL.finditer(_words(text)):
        if word := match["unit"] or match["of"]:
            unit = next(unit for unit, words in _UNITS.items() if re.fullmatch(words, word))
            number = int(match["number"] or match["count"])
            unit, number = ("month", 12 * number) if unit == "year" else (unit, number)
            labels.add(f"{unit} {number}" if number else "baseline")
        else:
            labels.add("baseline" if match["baseline"] else match[0].replace(" ", ""))
    return frozenset(labels)


@lru_cache(1024)
def visit_label(text: str) -> str:
    """A table's label as it is compared."""
    if re.search(r"\d[.,]\d*[1-9]|(?<!\S)[-\u2212]\d", text):  # "1.5 years" is not year 5, nor "Day -7" day 7
        return identity(text)
    labels = {it for it in _labels_in(text) if not it.isdigit()}  # "March 2019" is not all of 2019
    numbered = labels - {"followup"} or labels  # "12-month follow-up"
    return min(numbered) if len(numbered) == 1 else _words(identity(text))


def in_visit_order(labels: Collection[str]) -> list[str]:
    """Those labels whose order is certain, in that order. Days, weeks and months compare; other counts do not."""
    places: dict[str, tuple[str, float]] = {}
    for label in labels:
        if match := re.fullmatch(r"(?:(\D+) )?(\d+)", label):
            unit = match[1] or ""
            places[label] = ("time", int(match[2]) * _DAYS[unit]) if unit in _DAYS else (unit, int(match[2]))
    if len({unit for unit, _ in places.values()}) > 1:
        places = {}
    later = [label for label in labels if label in _LATER]
    numbered = sorted(places, key=lambda label: places[label][1])
    return [it for it in _FIRST if it in labels] + (numbered or later * (len(later) == 1))


def days_of(label: str) -> float | None:
    """The days since baseline that a label states, if it does."""
    if label == "baseline":
        return 0
    match = re.fullmatch(r"(\D+) (\d+)", label)
    return int(match[2]) * _DAYS[match[1]] if match and match[1] in _DAYS else None


def visit_key(row: LabelRow) -> tuple[str, ...]:
    """Equal for the rows of one visit."""
    return row.date, identity(row.accession), visit_label(row.visit), identity(row.barcode)


def series_folder(folder: Path) -> str:
    """A folder without the words that only tell views and sides apart, so that those of one visit are alike."""
    return " ".join(re.sub(rf"\b({_VIEWS})\b", "", _words(without_side(folder.as_posix()))).split())


def without_visit(name: str) -> str:
    """A name without its date, and without a label that stands between underscores or spaces."""
    words = re.split(r"[ _]+", DATE_IN_NAME.sub("", name))
    return "_".join(word for word in words if not _LABEL.fullmatch(_words(word))).strip("._-")


@dataclass(frozen=True)
class Visit:
    """What a film says of its visit.

    Attributes:
        path: the film's, below the folder of films.
        name: that path without its date and the patient's id.
        dates: those of its tags or, without any, of its path.
        accession: its Accession Number, as it is compared.
        labels: the usual labels, such as ``baseline``, in its path and time point tags.
        texts: the words of each name in its path and of those tags, without the patient's id.
        numbers: the folders and time point tags that are only a number.
    """

    path: Path
    name: str
    dates: set[date]
    accession: str
    labels: set[str]
    texts: list[str]
    numbers: set[str]

    @classmethod
    def of(cls, path: Path, tags: FilmTags, patient: str) -> Self:
        """From a film's path without its extension, its tags and its patient's id."""
        name = _without_patient(path.as_posix(), identity(patient))
        named = dates_in_name(name)
        points = tags.time_points
        *folders, file = DATE_IN_NAME.sub("", name).split("/")
        texts = [*folders, file, *points]
        return cls(
            path,
            "/".join([*folders, file]),
            set(tags.dates) or named,
            identity(tags.accession),
            {label for text in texts for label in _labels_in(text)},
            [_words(text) for text in texts],
            {identity(text) for text in (*folders, *points) if re.fullmatch(r"\d{1,3}", text)},
        )

    def fits(self, row: LabelRow, table_labels: Collection[str]) -> bool | None:
        """Whether this is the row's visit, or None if nothing tells. A label counts only where nothing firmer does."""
        verdicts = []
        if row.date and self.dates:
            verdicts.append(date.fromisoformat(row.date) in self.dates)
        if accession := row.accession:
            is_long = len(accession) >= _SHORTEST_ACCESSION_IN_PATH
            if is_long and f" {_words(identity(accession))} " in f" {_words(str(self.path))} ":
                verdicts.append(True)
            elif self.accession:
                verdicts.append(self.accession == identity(accession))
            elif is_long and self._names_one_like(accession):
                verdicts.append(False)
        if verdicts or not row.visit:
            return all(verdicts) if verdicts else None
        named = {label for label in table_labels if self._has(label)}
        named -= {label for label in named for other in named - {label} if f" {label} " in f" {other} "}
        if named or self.labels or (self.numbers and any(map(str.isdigit, table_labels))):
            return named == {visit_label(row.visit)}
        return False if self.dates and re.fullmatch(r"(19|20)\d\d", visit_label(row.visit)) else None

    def _names_one_like(self, accession: str) -> bool:
        """Whether the path has the same letters with other digits, and so another study's number."""
        shape = re.sub(r"\d", r"\\d", re.escape(accession))
        return bool(re.search(rf"(?<![a-z\d]){shape}(?![a-z\d])", self.name, re.I))

    def _has(self, label: str) -> bool:
        if label.isdigit():  # a year, or the number of a visit or month
            numbers = {"0" if it == "baseline" else it.split()[-1] for it in self.labels}
            return label in numbers | self.numbers | {str(day.year) for day in self.dates}
        if label in _labels_in(label):
            return label in self.labels
        return any(f" {label} " in f" {it} " for it in self.texts)


def _without_patient(name: str, patient: str) -> str:
    """An id such as 20100101, 2019 or T1 is no date and no visit. A short one counts only at the start of a name."""
    if patient not in name.casefold():  # spares compiling a pattern for each patient
        return name
    before = r"(?<![a-z\d])" if len(patient) > 4 else r"(?<![^/])"
    after = r"(?=[lr]?(?![a-z\d]))(?![-._]\d\d?[-._]\d\d(?:\d\d)?(?!\d))"
    is_small_number = len(patient) < 4 and patient.isdigit()  # in 1/1/knee.png, the second is the visit
    return re.sub(f"{before}0*{re.escape(patient)}{after}", "", name, count=int(is_small_number), flags=re.I)

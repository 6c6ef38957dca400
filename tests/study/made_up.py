"""Results folders whose grades are made up, so that no network has to run."""

import json

import numpy as np
from monai_siamgap.inference.finding import COLUMNS

from monai_siamgap import Bundle
from monai_siamgap.grades import PROBABILITY_COLUMNS, probability_cells
from monai_siamgap.labels.readings import ReaderGrade, add_reading
from monai_siamgap.radiographs.film_tags import film_tags, journal_note
from monai_siamgap.results.identity import content_of, key_of
from monai_siamgap.results.layout import FINISHED, JOURNAL
from monai_siamgap.study.knee_table import knee_table
from monai_siamgap.study.loading import open_study
from tests.support import dicom, save


def knee(side, grade, source="DICOM tag", left=0):
    """A graded row. The grade is a number, or its five probabilities."""
    p = np.eye(5)[grade] * 0.9 + 0.02 if np.isscalar(grade) else grade
    row = dict.fromkeys(COLUMNS) | dict(zip(PROBABILITY_COLUMNS, probability_cells(range(5), p), strict=True))
    row |= {"status": "graded", "reason": "", "reason_code": "", "grade": int(np.argmax(p))}
    return row | {"side": side, "side_source": side and source, "x0": left, "y0": 0, "x1": left + 99, "y1": 99}


def refused(code, side=""):
    box = {"x0": 0, "y0": 0, "x1": 99, "y1": 99} if code in ("replaced", "cut_off") else {}
    row = {"status": "refused", "reason": code, "reason_code": code, "side": side, "side_source": side and "DICOM tag"}
    return dict.fromkeys(COLUMNS) | row | box


class MadeUp:
    def __init__(self, folder, bundle=None):
        self.root, self.films, self.results = folder, folder / "films", folder / "results"
        self.results.mkdir(parents=True)
        self.inputs, bundle = [key_of(self.films)], Bundle(bundle)
        model = {"model": bundle.version, "weights": bundle.weights_hash, "grades": bundle.grades}
        self._append({"format": 2, "inputs": self.inputs, "locate": True, "shard": [1, 1]} | model)
        (self.results / FINISHED).write_text("[]")

    def add(self, name, *rows, note=(), **tags):
        """A DICOM film if it has tags; otherwise any file of that name, which is made if need be."""
        (path := self.films / name).parent.mkdir(parents=True, exist_ok=True)
        if tags:
            save(dicom(np.zeros((2, 2), np.uint8), **tags), path)
        elif not path.exists():
            path.write_text(name)
        entry = {"key": key_of(path), **content_of(path)._asdict(), "rows": [it | {"file": str(path)} for it in rows]}
        self._append(entry | dict(note) | journal_note(film_tags(path), self.inputs))

    def read(self, name, verdict, knee="0", reader="Ann", sampled=True, **more):
        digest = content_of(self.films / name).digest
        add_reading(self.results, ReaderGrade(reader, digest, knee, str(verdict), sampled=str(int(sampled)), **more))

    def labels(self, text):
        (self.root / "labels.csv").write_text(text)
        return self.root / "labels.csv"

    def cells(self, *columns, labels=None):
        """Some columns of the table of knees, with None for empty numbers."""
        table = knee_table(open_study(self.results, labels and self.labels(labels)))[0][list(columns)].astype(object)
        return list(map(tuple, table.where(table.notna(), None).to_numpy()))

    def _append(self, line):
        with (self.results / JOURNAL).open("a") as stream:
            stream.write(json.dumps(line) + "\n")


def site(count, shift, seed=0, noise=0.0):
    """A model's probabilities, and the grades of readers whose thresholds lie higher by some log-odds."""
    random, cuts = np.random.default_rng(seed), np.array([-1.5, 0, 3, 6])
    severity = random.normal(0.5, 3.5, (count, 1))
    above = 1 / (1 + np.exp(cuts - severity - random.normal(0, noise, (count, 1))))
    grades = (severity + random.logistic(size=(count, 1)) > cuts + shift).sum(1)
    return -np.diff(np.c_[np.ones(count), above, np.zeros(count)]), grades

"""Seeded studies: the form of a table changes nothing, and ``prepare`` agrees with ``cohort``."""

import random
import zlib
from dataclasses import fields
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

from monai_siamgap.anatomy.findings import FilmResult, Finding
from monai_siamgap.datasets import preparation
from monai_siamgap.results import ResultsFolder
from monai_siamgap.study.knee_table import KneeTable
from monai_siamgap.study.loading import open_study
from tests.study.made_up import MadeUp, knee, refused
from tests.support import read_rows

VISITS = {"baseline": "2019-03-01", "Day 30": "2019-03-31", "Month 6": "2019-09-02"}
PEOPLE = [
    {"PatientID": "1001", "IssuerOfPatientID": "NORTH"},
    {"PatientID": "1001", "IssuerOfPatientID": "SOUTH"},
    {"PatientID": "0042"},
    {"PatientID": "42"},
    {"PatientID": "Anonymous"},
    *({"PatientID": f"P{number}"} for number in range(4)),
]
EXTRAS = ("kl_eligible", "Grade Ahlback", "KL hip", "model grade", "reading date", "BMI", "reader notes", "month")
STUDIES = list(product(range(2), (("file",), ("file", "patient", "visit"), ("patient", "date")), (False, True)))


class Drawn:
    """Films of one knee or two, with missed visits, retakes and refusals; and two readers' grades of most knees."""

    def __init__(self, folder, seed, keys, is_long):
        self.random, self.site, self.found, self.rows = random.Random(f"{seed}{keys}{is_long}"), MadeUp(folder), {}, []
        for (number, tags), (visit, date) in product(enumerate(PEOPLE), VISITS.items()):
            if self.random.random() < 0.3:
                continue
            name, sides = f"film{number}x{date[5:7]}{date[8:]}.dcm", self.random.choice(["R", "L", "RL"])
            for take in [name] + [f"again-{name}"] * (self.random.random() < 0.2):
                knees = [self._knee(side, place) for place, side in enumerate(sides)]
                self.site.add(take, *knees, StudyDate=date.replace("-", ""), **tags)
                self.found[take] = knees
            if "file" not in keys and tags.get("IssuerOfPatientID") == "SOUTH":
                continue  # only a file column tells the rows of two people with one id apart
            told = {"file": name, "patient": tags["PatientID"], "visit": visit, "date": date}
            for side in sides if self.random.random() < 0.8 else [""]:
                row = {key: told[key] for key in keys} | {"side": side}
                said = {"reader 1": self.random.randrange(1, 3), "reader 2": self.random.randrange(1, 3)}
                said["consensus"] = self.random.choice(["", "", self.random.randrange(5)])
                self.rows += [row | {"reader": it, "KL": said[it]} for it in said] if is_long else [row | said]

    def _knee(self, side, place):
        is_cut = self.random.random() < 0.1
        return refused("cut_off", side) if is_cut else knee(side, self.random.randrange(5), left=100 * place)

    def table(self, shuffled=False):
        rows, header = self.rows, list(self.rows[0])
        if shuffled:
            rows, header = self.random.sample(rows, len(rows)), [*header, *self.random.sample(EXTRAS, 3)]
            self.random.shuffle(header)
        lines = [header, *([str(row.get(it, self.random.randrange(5))) for it in header] for row in rows)]
        return self.site.labels("\n".join(map(",".join, lines)))

    def find(self, file):
        pixels = np.random.default_rng(zlib.crc32(Path(file).name.encode())).integers(256, size=(2, 1, 8, 8))
        findings = [
            Finding(
                **{field.name: getattr(it, field.name) for field in fields(it)},
                pixels=None if it.reason else torch.from_numpy(own.astype(np.uint8)),
            )
            for it, own in zip(self.found[Path(file).name], pixels, strict=False)
        ]
        return FilmResult(Path(file), file, None, findings)

    def read(self, file):
        return FilmResult(Path(file), file, None, [Finding()])

    def cohort(self, table):
        knees = KneeTable(open_study(ResultsFolder(self.site.results), table), ())
        return [dict(zip(knees.columns, row, strict=True)) for row in knees.rows()]

    def prepare(self, table, name):
        preparation.prepare(self.site.films, table, self.site.root / name)
        return read_rows(self.site.root / name / "labels.csv")


@pytest.fixture(params=STUDIES, ids=str)
def study(request, tmp_path, monkeypatch):
    drawn = Drawn(tmp_path, *request.param)
    monkeypatch.setattr(preparation, "finder_of", lambda *_: drawn)
    return drawn


def test_the_order_of_rows_and_columns_and_extra_columns_change_nothing(study):
    knees, crops = study.cohort(study.table()), study.prepare(study.table(), "plain")
    assert {"graded", "unresolved"} <= {row["status"] for row in knees}
    for _ in range(3):
        assert study.cohort(study.table(shuffled=True)) == knees
    assert study.prepare(study.table(shuffled=True), "shuffled") == crops


def test_prepare_and_cohort_give_every_knee_the_same_label_and_patient(study):
    def labels(rows, grade):
        return sorted((row["patient"], row["side"], row["date"], int(row[grade])) for row in rows)

    table = study.table()
    read = [row for row in study.cohort(table) if row["reader_grade"] is not None and row["model_grade"] is not None]
    crops = study.prepare(table, "data")
    assert labels(crops, "grade") == labels(read, "reader_grade")
    splits = {(row["patient"].split("#")[0].lstrip("0"), row["split"]) for row in crops}
    assert len(splits) == len(dict(splits)) > 1

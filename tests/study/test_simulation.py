"""Whole studies with a known truth, from the journal and the draws to the counts and the prevalence.

A first hospital's knees are sampled and read. Then a second one's are added, which are more, and worse, and whose
patients have the same ids. The study is summarised before and after the sample is topped up.
"""

import datetime
import hashlib
from collections import Counter
from dataclasses import astuple
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from monai_siamgap.app.queues import sampled_knees
from monai_siamgap.files import write_csv
from monai_siamgap.labels.draws import knee_id
from monai_siamgap.labels.readings import COLUMNS, ReaderGrade
from monai_siamgap.radiographs.film_tags import FilmTags, pseudonym
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.journal import film_line
from monai_siamgap.results.layout import JOURNAL, READINGS
from monai_siamgap.study.counting import counts_of
from monai_siamgap.study.estimates import prevalence
from monai_siamgap.study.knee_visits import knee_visits
from monai_siamgap.study.sampling import random_sample
from tests.study.made_up import MadeUp, knee, refused

STUDIES, SAMPLE = 200, 40
CUTS = np.array([-1.5, 0, 3, 6])
MONTHS = (0, 12, 48)


class Hospital(NamedTuple):
    name: str
    patients: int
    severity: float
    model_bias: float


FIRST, SECOND = Hospital("North", 40, -1, 2), Hospital("South", 60, 2.5, -1)


def draw_knees(random, hospital, patients):
    """``[patients, 2]`` severities at the first visit; a patient's two are alike."""
    return hospital.severity + random.normal(0, 2.5, (patients, 1)) + random.normal(0, 1.5, (patients, 2))


def grades_of(random, severity):
    """A strict reader's, a lenient one's, and an adjudicator's."""
    return [np.searchsorted(CUTS, severity + shift + random.normal(0, 0.7, severity.shape)) for shift in (-1, 1, -0.6)]


@cache
def true_prevalence(hospital, is_adjudicated):
    """Among all the patients that the hospital could have had, by these readers."""
    random = np.random.default_rng(0)
    strict, lenient, final = grades_of(random, draw_knees(random, hospital, 200_000))
    return np.mean(np.where(strict == lenient, strict, final) >= 2 if is_adjudicated else np.r_[strict, lenient] >= 2)


class Simulated:
    """A results folder without its files, and what is true of it."""

    def __init__(self, folder, seed, is_adjudicated):
        self.made, self.random, self.is_adjudicated = MadeUp(folder), np.random.default_rng(seed), is_adjudicated
        self.truth, self.by_month, self.first_visits, self.read = Counter(), Counter(), {}, set()

    def admit(self, hospital):
        severities = draw_knees(self.random, hospital, hospital.patients)
        grades, films = np.stack(grades_of(self.random, severities), -1), []
        for patient, severity in enumerate(severities):
            self.truth.update(patients=1, knees=2)
            for month in (it for it in MONTHS if not it or self.random.random() < 0.4):
                takes = 1 + (self.random.random() < 0.1)
                films += [
                    self._film(hospital, patient, month, take, self._knees(severity + month / 40 + hospital.model_bias))
                    for take in range(takes)
                ]
                self.truth.update(visits=1, knee_visits=2, films_with_knees=takes, retakes=2 * (takes - 1))
                self.by_month[month] += 2
                if not month:
                    ids = ((knee_id(it.digest, side), side) for it in films[-takes:] for side in (0, 1))
                    self.first_visits |= {name: grades[patient, side] for name, side in ids}
            if self.random.random() < 0.1:
                films.append(self._film(hospital, patient, 0, "hand", (refused("no_knee"),), body_part="other"))
                self.truth.update(hands=1)
        self.truth.update(files=len(films))
        with (self.made.results / JOURNAL).open("ab") as journal:
            journal.writelines(map(film_line, films))

    def read_sample(self):
        """Both readers read what ``review --sample`` offers."""
        drawn = list(sampled_knees(ResultsFolder(self.made.results), SAMPLE).knees)
        assert SAMPLE <= len(drawn) <= SAMPLE + 1
        assert self.first_visits.keys() >= set(drawn)
        self.read |= set(drawn)
        lines = []
        for name in sorted(self.read):
            strict, lenient, final = map(str, self.first_visits[name])
            lines += [
                ReaderGrade(*it, sampled="1") for it in (("Ann", *name.split(), strict), ("Bo", *name.split(), lenient))
            ]
            if self.is_adjudicated and strict != lenient:
                lines.append(ReaderGrade("consensus", *name.split(), final))
        write_csv(self.made.results / READINGS, COLUMNS, map(astuple, lines))

    def summary(self):
        study = self.made.study()
        sample = random_sample(study, visits := knee_visits(study))
        return prevalence(visits, sample, range(5)) | {"counts": counts_of(study, visits, sample, 0)}

    def _knees(self, severities):
        above = 1 / (1 + np.exp(CUTS - severities[:, None] - self.random.normal(0, 1.5, (2, 1))))
        right, left = -np.diff(above, prepend=1, append=0)
        return knee("R", right), knee("L", left, left=100)

    def _film(self, hospital, patient, month, take, knees, body_part="knee"):
        path = self.made.films / hospital.name / f"month {month}" / f"film-{patient}-{take}.dcm"
        tags, salt = FilmTags(patient_id=f"P{patient}", issuer=hospital.name), self.made.inputs
        digest = hashlib.sha256(f"{path.relative_to(self.made.films)} {self.random.random()}".encode()).hexdigest()
        date = datetime.date(2015, 1, 1) + datetime.timedelta(30 * month + patient)
        origin = {"patient": pseudonym(tags.patient, salt), "marks": tags.marks(salt), "date": date.isoformat()}
        return FilmRecord(
            file=str(path), knees=knees, key=digest[:16], digest=digest, pixels=digest, body_part=body_part, **origin
        )


def check_counts(study, summary):
    counts, truth = summary["counts"], study.truth
    assert {it: counts[it] for it in truth if it != "hands"} == {it: truth[it] for it in truth if it != "hands"}
    assert counts["films_left_out"]["other_parts"] == truth["hands"] == counts["films"] - counts["films_with_knees"]
    assert counts["split_ids"] == FIRST.patients
    assert counts["read"] == counts["sampled"] == summary["prevalence_read"] == len(study.read)
    disagreed = sum(study.first_visits[it][0] != study.first_visits[it][1] for it in study.read)
    settled = counts["adjudicated"], counts["by_status"].get("unresolved", 0)
    assert settled == ((disagreed, 0) if study.is_adjudicated else (0, disagreed))
    assert [it["knees"] for it in summary["prevalence_by_visit"]] == [study.by_month[it] for it in MONTHS]


def run_study(folder, seed):
    """The estimate, its limits and the truth; before the sample is topped up, and after."""
    study, found = Simulated(folder, seed, is_adjudicated=bool(seed % 2)), []
    study.admit(FIRST)
    for hospitals in ((FIRST,), (FIRST, SECOND)):
        study.read_sample()
        if SECOND not in hospitals:
            study.admit(SECOND)
        check_counts(study, summary := study.summary())
        sizes = [2 * it.patients for it in hospitals]
        assert (summary["prevalence_basis"], summary["prevalence_knees"]) == ("readings", sum(sizes))
        truth = np.average([true_prevalence(it, study.is_adjudicated) for it in hospitals], weights=sizes)
        found.append([*summary["prevalence"].values(), truth])
    return found


@pytest.mark.parametrize("seed", [0, 1])
def test_a_studys_counts_are_exact(tmp_path, seed):
    run_study(tmp_path, seed)


@pytest.mark.slow
def test_the_intervals_cover_the_truth_of_the_knees_that_were_drawn_from(tmp_path):
    found = np.array([run_study(tmp_path / str(seed), seed) for seed in range(STUDIES)])
    value, low, high, truth = found.reshape(-1, 2, 2, 4).transpose(3, 0, 1, 2)
    is_covered = (low <= truth) & (truth <= high)
    print("Rows: without and with adjudication. Columns: before and after topping up.")
    print(f"Coverage\n{is_covered.mean(0)}\nBias\n{(value - truth).mean(0)}\nWidth\n{(high - low).mean(0)}")
    assert is_covered.mean() >= 0.94
    assert is_covered.mean(0).min() >= 0.9
    assert abs((value - truth).mean(0)).max() < 0.025
    assert (high - low).mean(0).max() < 0.35

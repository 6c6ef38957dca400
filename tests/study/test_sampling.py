"""Which readings count as a random sample, and of which knees."""

import hashlib

import numpy as np
import pytest

from monai_siamgap import UserError
from monai_siamgap.app.queues import sampled_knees
from monai_siamgap.labels.draws import knee_id, read_draws
from monai_siamgap.labels.readings import ReaderGrade, add_reading
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.layout import SAMPLES
from monai_siamgap.study.estimates import prevalence
from monai_siamgap.study.knee_visits import knee_visits
from monai_siamgap.study.sampling import random_sample
from tests.study.made_up import MadeUp, knee, refused


def journal(count, seed):
    digests = (hashlib.sha256(f"{seed} {it}".encode()).hexdigest() for it in range(count))
    return [FilmRecord(file=it, digest=it, knees=(knee("R", 0),)) for it in digests]


def drawn_by_0_2_0(films, size):
    knees = {f"sample {it.digest} {at}": (it.digest, str(at)) for it in films for at in range(len(it.knees))}
    return [knees[name] for name in sorted(knees, key=lambda name: hashlib.sha256(name.encode()).digest())[:size]]


def rebuilt(folder, films, drawn):
    """Each draw as the places of its knees in the journal."""
    places = {knee_id(it.digest, 0): at for at, it in enumerate(films)}
    draws = read_draws(folder, films, [ReaderGrade("Ann", *it, "2", sampled="1") for it in drawn])
    return sorted([places[it] for it in draw.knees] for draw in draws)


@pytest.mark.parametrize("seed", range(5))
def test_the_draws_of_0_2_0_are_rebuilt_from_its_readings(tmp_path, seed):
    films = journal(1000, seed)
    first, again = drawn_by_0_2_0(films[:200], 100), drawn_by_0_2_0(films, 100)
    assert rebuilt(tmp_path, films, []) == []
    assert rebuilt(tmp_path, films, again) == rebuilt(tmp_path, films, again[:30]) == [list(range(1000))]
    # A few knees after the 200th would not have been drawn anyway, so nothing tells that they came later.
    (known,) = rebuilt(tmp_path, films, first)
    assert known == list(range(len(known)))
    assert 200 <= len(known) <= 210
    early, late = rebuilt(tmp_path, films, first + again)
    assert early + late == list(range(1000))
    assert 200 <= len(early) <= 210
    (kept,) = rebuilt(tmp_path, films, drawn_by_0_2_0(films[500:], 100))  # a store had deleted its old films
    assert 470 <= kept[0] <= 500


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("every", [2, 3, 20])
def test_skipped_knees_do_not_make_an_old_sample_speak_for_later_ones(tmp_path, seed, every):
    films = journal(1000, seed)
    read = [it for at, it in enumerate(drawn_by_0_2_0(films[:200], 100)) if at % every]
    known = [at for draw in rebuilt(tmp_path, films, read) for at in draw]
    assert len(known) >= 170
    assert max(known) < 220


def add(made, grades, name):
    for number, grade in enumerate(grades):
        made.add(f"{name}{number}.png", knee("R", grade))


def read(made, drawn):
    """As the model does."""
    grades = {it.id: it.record.grade for it in made.study().knees}
    for name in drawn:
        add_reading(made.results, ReaderGrade("Ann", *name.split(), str(grades[name]), sampled="1"))


def draw(made, size):
    return list(sampled_knees(ResultsFolder(made.results), size).knees)


def estimated(made, labels=None, random_labels=False):
    study = made.study(labels)
    sample = random_sample(study, visits := knee_visits(study), random_labels)
    return prevalence(visits, sample, range(5)) | {"table": sample.table}


@pytest.mark.parametrize("is_old", [False, True])
def test_a_sample_speaks_for_later_knees_once_it_is_topped_up(tmp_path, is_old):
    add(made := MadeUp(tmp_path), [0] * 40, "early")
    old = [" ".join(it) for it in drawn_by_0_2_0(ResultsFolder(made.results).films(), 20)]
    read(made, first := old if is_old else draw(made, 20))
    assert first == old
    add(made, [3] * 160, "a later")
    found = estimated(made)
    assert found["prevalence"]["value"] == 0
    assert 40 <= found["prevalence_knees"] <= 40 + 5 * is_old
    new = [it for it in draw(made, 20) if it not in first]
    assert len(new) == 16
    read(made, new[:3])
    assert estimated(made)["prevalence_knees"] == found["prevalence_knees"]
    read(made, new[3:])
    found = estimated(made)
    assert (found["prevalence_knees"], found["prevalence_read"]) == (200, 36)
    assert found["prevalence"]["value"] == pytest.approx(0.8, abs=0.02)


def test_only_tags_keep_a_film_without_a_knee_out_of_a_sample(tmp_path):
    made = MadeUp(tmp_path)
    made.add("hand.dcm", refused("no_knee"), PatientID="1", BodyPartExamined="HAND")
    made.add("missed.dcm", refused("no_knee"), PatientID="2", BodyPartExamined="")
    made.add("first.dcm", knee("R", 1), PatientID="3", StudyDate="20200101")
    made.add("later.dcm", knee("R", 1), PatientID="3", StudyDate="20210101")
    names = {it.id: it.film.path.stem for it in made.study().knees}
    assert sorted(names[it] for it in draw(made, 9)) == ["first", "missed"]


def test_a_damaged_record_of_the_draws_stops_the_study(tmp_path):
    add(made := MadeUp(tmp_path), [0], "a")
    (made.results / SAMPLES).write_text("[{")
    with pytest.raises(UserError, match="restore it"):
        made.study()


def test_a_table_is_a_sample_if_it_is_whole_or_said_to_be_and_looks_so(tmp_path):
    made, grades = MadeUp(tmp_path), np.arange(100) % 4
    for number, grade in enumerate(grades):
        for later in (0, 1):
            made.add(
                f"{number}-{later}.dcm", knee("R", grade + later), PatientID=f"P{number}", StudyDate=f"202{later}0101"
            )

    def kind(first, later, random_labels=True):
        rows = [f"{it}-{at}.dcm,{grades[it] + at}\n" for at, chosen in enumerate((first, later)) for it in chosen]
        found = estimated(made, "file,KL\n" + "".join(rows), random_labels)
        return found["table"], found["prevalence_basis"]

    severe = np.flatnonzero(grades == 3)
    assert kind(range(100), [], False) == ("complete", "readings")
    assert kind(range(40), [], False) == ("selected", "model")
    assert kind(range(40), []) == kind(range(40), range(40)) == ("random", "readings")
    assert kind(severe, []) == kind([], severe) == kind(range(12), severe) == ("contradicted", "model")

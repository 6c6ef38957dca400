import numpy as np
import pytest

from monai_siamgap.study.summarizing import summarize
from tests.study.made_up import MadeUp, knee, site
from tests.support import read_rows


def without_names(summary):
    for pairs in (summary["agreement"][it] for it in ("by_reader", "between_readers")):
        pairs[:] = sorted(str(it | {"readers": None}) for it in pairs)
    return summary


@pytest.mark.parametrize(("seed", "readers", "read"), [(0, 2, 40), (1, 2, 24), (2, 3, 40), (3, 4, 24)])
def test_the_readers_names_and_their_order_change_no_number(tmp_path, seed, readers, read):
    made, random, (probabilities, truth) = MadeUp(tmp_path), np.random.default_rng(seed), site(40, 0, seed)
    for number, p in enumerate(probabilities):
        made.add(f"{9000000 + number // 2}{'RL'[number % 2]}.png", knee("RL"[number % 2], p))
    grades = np.clip(truth[:, None] + random.integers(-1, 2, (40, readers)), 0, 4)
    files, chosen = sorted(it.name for it in made.films.iterdir()), random.choice(40, read, replace=False)
    said = [(files[it ^ 1], reader, grades[it, reader]) for it in chosen for reader in range(readers)]
    said += [(files[it ^ 1], -1, truth[it]) for it in chosen[:5]]
    found = []
    for number, names in enumerate([("Ann", "Bob", "Cy", "Di", "consensus"), ("zoe", "Yan", "Åke", "1", "FINAL")]):
        lines = [f"{file},{names[reader]},{grade}" for file, reader, grade in said]
        table, output = made.labels("\n".join(["file,reader,KL", *random.permutation(lines)])), tmp_path / str(number)
        summary = summarize(made.results, output, table, random_labels=True)
        found.append((without_names(summary), read_rows(output / "knees.csv")))
    assert found[0] == found[1]
    assert (summary["prevalence_basis"], summary["counts"]["adjudicated"]) == ("readings", 5)


def test_an_unresolved_knee_has_no_grade_and_its_readers_are_averaged_until_it_is_adjudicated(tmp_path):
    made = MadeUp(tmp_path)
    for patient in "1234":
        made.add(patient, knee("R", 4), PatientID=patient)
        made.read(patient, 1)
        made.read(patient, 2 if patient in "12" else 1, reader="Bob")
    before = summarize(made.results, tmp_path / "before")
    assert made.cells("status", "grade", "reader_grade", "grade_change")[0] == ("unresolved", None, None, None)
    assert (before["prevalence"]["value"], before["counts"]["by_status"]["unresolved"]) == (0.25, 2)
    assert "median" not in (tmp_path / "before/summary.html").read_text()
    for patient in "12":
        made.read(patient, 3, reader="Consensus", sampled=False)
    after = summarize(made.results, tmp_path / "after")
    assert (after["prevalence"]["value"], after["counts"]["by_grade"]) == (0.5, [0, 2, 0, 2, 0])
    assert after["agreement"]["between_readers"] == before["agreement"]["between_readers"]


def test_a_name_in_another_letter_case_is_the_same_reader(tmp_path):
    (made := MadeUp(tmp_path)).add("a", knee("R", 0))
    for reader, grade in (("ann", 1), ("Ann", 2), ("ann", 3)):
        made.read("a", grade, reader=reader)
    assert made.cells("readers", "grade", labels="file,reader,KL\na,ANN,4") == [(1, 3)]

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from monai_siamgap.stats.agreement import compare_grades
from monai_siamgap.stats.prevalence import Sample
from monai_siamgap.stats.selection import selection_p_value
from tests.study.made_up import site


def sample_of(probabilities, grades, patients):
    """With NaN for the grades of the knees that were not read."""
    is_read = np.isfinite(grades)
    return Sample(
        probabilities, np.where(is_read[:, None], grades[:, None] == range(5), np.nan), patients, 1.0 * is_read
    )


@pytest.mark.parametrize("shift", [0, 3])
def test_the_interval_covers_although_the_model_is_off_and_refuses_severe_knees(shift):
    probabilities, grades = site(50_000, shift, noise=1)
    probabilities[(grades >= 3) & (np.arange(len(grades)) % 3 == 0)] = np.nan
    truth, random, found = (grades >= 2).mean(), np.random.default_rng(0), []
    for _ in range(200):
        knees = np.repeat(random.integers(len(grades), size=200), 2)  # a patient's two knees are the same
        read = np.where(random.permutation(400) < 80, grades[knees], np.nan)
        found.append(list(sample_of(probabilities[knees], read, np.arange(400) // 2).prevalence(True)[0].values()))
    value, low, high = np.transpose(found)
    assert value.mean() == pytest.approx(truth, abs=0.01)
    assert 0.93 <= ((low <= truth) & (truth <= high)).mean() <= 0.995


@given(st.integers(0, 999), st.integers(1, 60), st.integers(0, 60))
def test_shares_add_up_and_lie_in_their_intervals_and_a_census_is_the_readers_own(seed, read, unread):
    probabilities, grades = site(read + unread, 2, seed)
    sample = sample_of(probabilities, np.r_[grades[:read], [np.nan] * unread], np.arange(read + unread) // 2)
    for corrected in (False, True):
        oa, by_grade = sample.prevalence(corrected)
        assert all(0 <= it["low"] <= it["value"] <= it["high"] <= 1 and it["low"] < it["high"] for it in by_grade)
        assert sum(it["value"] for it in by_grade) == pytest.approx(1, abs=1e-3)
        assert sum(it["value"] for it in by_grade[2:]) == pytest.approx(oa["value"], abs=1e-3)
    if not unread:
        assert oa["value"] == pytest.approx((grades >= 2).mean(), abs=1e-4)


@given(st.integers(0, 999))
def test_kappa_is_scikit_learns(seed):
    probabilities, grades = site(40, 2, seed)
    model = probabilities.argmax(1)
    found = compare_grades(grades, model, np.arange(40) // 2)
    for name in ("quadratic", "linear"):
        expected = cohen_kappa_score(grades, model, labels=range(5), weights=name)
        assert found[f"{name}_kappa"]["value"] == pytest.approx(expected, abs=1e-4)
    assert found["bias"]["value"] == pytest.approx((model - grades).mean())
    assert found["sensitivity"]["value"] == pytest.approx((model[grades >= 2] >= 2).mean(), abs=1e-4)


def test_a_patients_second_knee_that_repeats_the_first_narrows_no_interval():
    probabilities, grades = site(200, 1)
    once, twice = np.arange(200), np.arange(400) // 2
    kappas = [compare_grades(grades[it], probabilities.argmax(1)[it], it)["quadratic_kappa"] for it in (once, twice)]
    shares = [sample_of(probabilities[it], grades[it], it).prevalence(True)[0] for it in (once, twice)]
    assert kappas[0] == pytest.approx(kappas[1], abs=0.01)
    assert shares[0] == pytest.approx(shares[1], abs=0.002)


def test_a_knee_counts_for_as_many_as_it_stands_for():
    answers = np.eye(5)[[0] * 20 + [3] * 20]
    weighted = Sample(answers * np.nan, answers, np.arange(40), np.repeat([1.0, 4], 20)).prevalence(True)[0]
    even = Sample(answers * np.nan, answers, np.arange(40), np.ones(40)).prevalence(True)[0]
    assert (weighted["value"], even["value"]) == (0.8, 0.5)


def test_a_knee_that_stands_once_for_each_reader_is_still_one_knee():
    probabilities, grades = site(60, 1)
    model, twice = probabilities.argmax(1), np.arange(120) // 2
    once = compare_grades(grades, model, np.arange(60))
    assert compare_grades(grades[twice], model[twice], twice, np.full(120, 0.5)) == once


def test_chosen_knees_are_told_from_random_ones_also_if_whole_patients_were_drawn():
    random, patients = np.random.default_rng(0), np.arange(400) // 2
    scores = random.normal(size=200)[patients]
    for is_chosen in (scores > 0.8, scores < -0.8, abs(scores) > 1.3, abs(scores) < 0.3):
        assert selection_p_value(scores, is_chosen, patients) < 1e-6
    by_chance = [selection_p_value(scores, random.permutation(200)[patients] < 50, patients) for _ in range(1000)]
    assert np.mean(np.array(by_chance) < 0.05) <= 0.06
    assert selection_p_value(np.ones(400), scores > 0, patients) == 1

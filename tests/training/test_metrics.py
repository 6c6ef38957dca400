from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics

from monai_siamgap.stats.intervals import proportion_limits
from monai_siamgap.training.metrics import Predictions


def calibrated(seed, knees=200):
    """Labels drawn from the very probabilities that the logits give."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 1.5, (knees, 5))
    labels = random.multinomial(1, softmax(logits, 1)).argmax(1)
    return Predictions(logits, labels, np.arange(knees), [0, 1, 2, 3, 4])


@given(st.integers(0, 10_000))
def test_the_metrics_are_scikit_learns(seed):
    it = calibrated(seed)
    graded, p = it.logits.argmax(1), it.probabilities
    early = np.isin(it.labels, (0, 2))
    truth, score = it.labels[early] == 2, (p[:, 2] / (p[:, 0] + p[:, 2]))[early]
    expected = {
        "accuracy": metrics.accuracy_score(it.labels, graded),
        "mean_absolute_error": metrics.mean_absolute_error(it.labels, graded),
        "quadratic_kappa": metrics.cohen_kappa_score(it.labels, graded, weights="quadratic"),
        "log_loss": metrics.log_loss(it.labels, p),
        "recall_kl3": metrics.recall_score(it.labels == 3, graded == 3),
        "early_oa_accuracy": metrics.accuracy_score(truth, score > 0.5),
        "early_oa_balanced_accuracy": metrics.balanced_accuracy_score(truth, score > 0.5),
        "early_oa_f1": metrics.f1_score(truth, score > 0.5),
        "early_oa_sensitivity": metrics.recall_score(truth, score > 0.5),
        "early_oa_specificity": metrics.recall_score(~truth, score <= 0.5),
        "early_oa_auc": metrics.roc_auc_score(truth, score),
        "oa_sensitivity": metrics.recall_score(it.labels >= 2, p[:, 2:].sum(1) > 0.5),
        "oa_specificity": metrics.recall_score(it.labels < 2, p[:, 2:].sum(1) <= 0.5),
        "oa_auc": metrics.roc_auc_score(it.labels >= 2, p[:, 2:].sum(1)),
    }
    assert {name: it.metrics()[name] for name in expected} == pytest.approx(expected)


def test_intervals_count_patients_and_not_knees():
    once = calibrated(0)
    interval = once.intervals()["accuracy"]
    assert once[np.repeat(np.arange(200), 2)].intervals()["accuracy"] == interval
    error = (interval["value"] * (1 - interval["value"]) / 200) ** 0.5
    assert interval["high"] - interval["low"] == pytest.approx(2 * 1.96 * error, rel=0.1)


@pytest.mark.parametrize("graded", [[0, 0, 1, 1], [1, 1, 0, 0]])
def test_a_handful_of_knees_gives_wide_intervals(graded):
    intervals = Predictions(np.eye(2)[graded] * 9, np.array([0, 0, 1, 1]), np.arange(4), [0, 2]).intervals()
    assert all(it["low"] <= it["value"] <= it["high"] and it["high"] - it["low"] > 0.4 for it in intervals.values())
    two_of_two = {"value": 0, "low": 0, "high": 0.8419} if graded[0] else {"value": 1, "low": 0.1581, "high": 1}
    assert intervals["recall_kl2"] == intervals["oa_sensitivity"] == intervals["oa_auc"] == two_of_two


@given(st.lists(st.booleans(), min_size=1, max_size=60), st.integers(1, 3))
def test_a_proportion_has_the_exact_interval_of_its_patients(hits, knees_each):
    limits = proportion_limits(np.repeat(hits, knees_each), np.repeat(np.arange(len(hits)), knees_each))
    assert limits == pytest.approx(tuple(binomtest(sum(hits), len(hits)).proportion_ci()), abs=1e-6)


@pytest.mark.parametrize(("patients", "share"), [(2, 0.8), (5, 0.9), (15, 0.5), (60, 0.9)])
def test_a_proportions_interval_covers_the_truth_with_related_knees(patients, share):
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        own = np.repeat(random.beta(share, 1 - share, patients), 2)  # a correlation of 0.5
        low, high = proportion_limits(random.random(len(own)) < own, np.repeat(np.arange(patients), 2))
        covered.append(low <= share <= high)
    assert np.mean(covered) >= 0.94


def test_the_temperature_undoes_overconfidence_around_the_prior():
    honest, log_prior = calibrated(0, 5000), np.array([1.0, 0, 0, 0, -1])
    cocky = replace(honest, logits=(honest.logits - log_prior) * 2.5 + log_prior)
    assert cocky.best_temperature(log_prior) == pytest.approx(2.5, rel=0.05)
    assert cocky.metrics()["calibration_error"] > 0.15
    assert cocky.cross_calibrated(log_prior).metrics()["calibration_error"] < 0.03


def test_a_few_easy_knees_never_make_a_model_surer():
    easy = Predictions(np.eye(2)[[0, 1] * 5], np.array([0, 1] * 5), np.arange(10), [0, 2])
    assert easy.best_temperature(np.zeros(2)) >= 1


def test_figures_that_the_knees_do_not_define_are_left_out():
    it = Predictions(np.eye(2), np.array([0, 1]), np.arange(2), [3, 4])
    metrics = it.metrics()
    assert not it.missing_metrics()
    assert metrics["accuracy"] == 1
    assert not any(name.startswith(("early_oa", "oa")) for name in metrics)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=8))
def test_each_metric_is_given_or_missing_for_want_of_a_grade(labels):
    it = replace(calibrated(0, len(labels)), labels=np.array(labels))
    assert sorted([*it.metrics(), *it.missing_metrics()]) == sorted(calibrated(0).metrics())
    for why in it.missing_metrics().values():
        named = {grade for grade in range(5) if f"KL-{grade}" in why}
        assert named
        assert not named & set(labels)

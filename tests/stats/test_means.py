import numpy as np
import pytest
from scipy import stats

from monai_siamgap.stats.intervals import difference, estimate
from monai_siamgap.stats.means import GroupMeans, slope, standardised_mean

TRIALS = 2000


def covers(found, truth):
    return found["low"] <= truth <= found["high"]


def test_one_knee_a_patient_gives_students_and_welchs_intervals():
    values, groups = np.random.default_rng(0).normal(size=17), np.arange(17) // 10
    values[10:] *= 3
    means = GroupMeans(values, np.arange(17), groups)
    for found, test in (
        (means.mean(0), stats.ttest_1samp(values[:10], 0)),
        (means.difference(1, 0), stats.ttest_ind(values[10:], values[:10], equal_var=False)),
    ):
        assert (found["low"], found["high"]) == pytest.approx(test.confidence_interval(), abs=1e-4)


def test_one_patient_gives_no_interval():
    means = GroupMeans(np.arange(4.0), np.array([0, 0, 1, 2]), np.array([0, 0, 1, 1]))
    assert (means.mean(0), means.difference(1, 0), means.mean(1)["value"]) == (None, None, 2.5)


@pytest.mark.slow
@pytest.mark.parametrize(("patients", "by_knee"), [(12, False), (60, False), (30, True)])
def test_intervals_cover_a_simulated_trials_rates(patients, by_knee):
    """Knees of a patient are alike, visits are missed, and the arms are of patients or of a patient's two knees."""
    random, hits = np.random.default_rng(patients), []
    owners = np.repeat(np.arange(patients), 2)
    arms = np.arange(2 * patients) % 2 if by_knee else owners % 2
    for _ in range(TRIALS):
        truths = -0.15 + 0.08 * arms + random.normal(0, 0.1, patients)[owners] + random.normal(0, 0.05, len(owners))
        times = [[0, *random.choice([0.5, 1, 2, 4], random.integers(1, 4), replace=False)] for _ in range(patients)]
        fitted = [
            slope(times[it], rate * np.array(times[it]) + random.normal(0, 0.15, len(times[it])))
            for it, rate in zip(owners, truths, strict=True)
        ]
        slopes, weights = np.transpose(fitted)
        means = GroupMeans(slopes, owners, arms, weights)
        hits.append([covers(means.mean(0), -0.15), covers(means.difference(1, 0), 0.08)])
    print(f"covered, a rate and a difference: {np.mean(hits, 0)}")
    assert all(0.925 <= it <= 0.995 for it in np.mean(hits, 0))


def test_the_standardised_response_mean_is_the_usual_one_and_its_interval_covers():
    random, owners, hits = np.random.default_rng(1), np.repeat(np.arange(50), 2), []
    for _ in range(TRIALS):
        changes = -0.5 + random.normal(0, 0.8, 50)[owners] + random.normal(0, 0.6, 100)
        found = standardised_mean(changes, owners, np.ones(100))
        assert found["value"] == pytest.approx(changes.mean() / changes.std(ddof=1), abs=1e-4)
        hits.append(covers(found, -0.5))
    print(f"covered, the SRM: {np.mean(hits)}")
    assert 0.925 <= np.mean(hits) <= 0.98
    assert standardised_mean(np.ones(100), owners, np.ones(100)) is None


def test_the_difference_of_shares_is_that_of_newcombes_example():
    found = difference(estimate(56 / 70, 0.6918, 0.8770), estimate(48 / 80, 0.4905, 0.7004))
    assert list(found.values()) == pytest.approx([0.2, 0.0524, 0.3339], abs=2e-4)

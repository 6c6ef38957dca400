import numpy as np
import pytest
from scipy import stats

from monai_siamgap.stats.means import GroupMeans


def test_a_patients_knees_count_as_one_piece_of_evidence():
    values = np.random.default_rng(0).normal(size=8)
    found = GroupMeans(values.repeat(2), np.arange(8).repeat(2) * 3).mean()
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(expected, abs=1e-4)

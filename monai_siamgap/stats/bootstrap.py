"""The bootstrap by patient."""

from collections.abc import Iterator

import numpy as np

RESAMPLES = 2000


def bootstrap_draws(sizes: np.ndarray) -> Iterator[np.ndarray]:
    """For each seeded sample, how often each kind of patient is drawn. ``sizes`` counts the patients of each kind."""
    random, count = np.random.default_rng(0), sizes.sum()
    return (random.multinomial(count, sizes / count) for _ in range(RESAMPLES))


def resampled_knees(patients: np.ndarray) -> Iterator[np.ndarray]:
    """Each sample as the indices of its knees. ``patients`` numbers each knee's patient, from 0 and without gaps."""
    knees = np.arange(len(patients))
    return (np.repeat(knees, times[patients]) for times in bootstrap_draws(np.ones(patients.max() + 1, int)))

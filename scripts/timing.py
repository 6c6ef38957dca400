"""What the benchmarks share."""

import statistics
import timeit
from collections.abc import Callable


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median of some runs."""
    return statistics.median(timeit.repeat(work, "import gc; gc.enable()", repeat=repeats, number=1))

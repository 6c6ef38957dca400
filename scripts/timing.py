"""What the benchmarks share."""

import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Mapping
from pathlib import Path

from monai_siamgap.commands import SOME_REFUSED

SIAMGAP = Path(sys.executable).with_name("siamgap")


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median of some runs."""
    return statistics.median(timeit.repeat(work, "import gc; gc.enable()", repeat=repeats, number=1))


def race(ways: Mapping[str, Callable[[], object]], repeats: int = 3) -> dict[str, float]:
    """The median seconds of each way. They take turns, since a shared machine's speed drifts."""
    rounds = [{name: seconds(work, 1) for name, work in ways.items()} for _ in range(repeats)]
    return {name: statistics.median(it[name] for it in rounds) for name in ways}


def run(*command: object) -> str:
    """What a command prints. It must not fail."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode not in (0, SOME_REFUSED):
        raise RuntimeError(done.stderr)
    return done.stdout

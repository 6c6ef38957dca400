"""Time every route, on small and large inputs. It needs an idle machine, Chromium and the test extra."""

import argparse
import tempfile
from pathlib import Path

from scripts.benchmark import grading, review, service, study
from scripts.benchmark.inputs import Inputs

PARTS = (
    *(grading.memory, grading.crops, grading.joint_space, grading.films, grading.scaling, grading.start),
    *(study.prepare, study.evaluating, study.cohort, review.review, service.serve),
)


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with oai-crops and whole-films")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(options.data.resolve(), Path(scratch))
        for name in options.only:
            parts[name](inputs)


if __name__ == "__main__":
    main()

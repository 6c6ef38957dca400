"""A finding's levels in a label table, and the one that counts for each knee."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from monai_siamgap.errors import UserError
from monai_siamgap.labels.readers import Verdicts, verdict_that_counts
from monai_siamgap.labels.tables import LabelRow
from monai_siamgap.measurements.learnt import WHOLE_KNEE
from monai_siamgap.records.ids import identity

_MOST_LEVELS, _LARGEST_STEP = 10, 3
_NUMBER = re.compile(r"(\d+)([.,]0+|:.*)?")  # the OAI writes "2: 2"
_USUAL_ORDERS = (("no", "yes"), ("false", "true"), ("absent", "present"), ("none", "mild", "moderate", "severe"))


class Levels:
    """Whole numbers stand for themselves. Words are numbered from 0, in an order that is given or beyond doubt.

    Args:
        rows: of a table that was read for a finding.
        order: the values of ``--levels``, from the lowest.

    Attributes:
        words: for each level from 0; none for numbers.

    Raises:
        UserError: if the order is in doubt, or a cell is no level.
    """

    def __init__(self, rows: Sequence[LabelRow], order: Sequence[str] = ()) -> None:
        cells = {identity(cell): row.where for row in reversed(rows) for cell in row.verdicts.values()}
        if not order and all(map(_NUMBER.fullmatch, cells)):
            self.words, self._numbers = [], {cell: int(re.split("[.,:]", cell)[0]) for cell in cells}
        else:
            self.words = list(order or next((it for it in _USUAL_ORDERS if cells.keys() <= set(it)), ()))
            self._numbers = {identity(word): number for number, word in enumerate(self.words)}
        if len(self._numbers) < len(self.words):
            raise UserError("--levels gives one level twice")
        if unknown := sorted(cells.keys() - self._numbers.keys(), key=lambda it: (bool(_NUMBER.fullmatch(it)), it)):
            raise UserError(
                f"{cells[unknown[0]]}: {unknown[0]!r} is no level whose place is known; mend it, or list all levels "
                "from the lowest, as in --levels none,mild,severe or --levels 0,0.5,1"
            )
        if (count := len(set(self._numbers.values()))) > _MOST_LEVELS:
            raise UserError(f"the finding has {count} levels, and the limit is {_MOST_LEVELS}; group them first")
        for below, level in pairwise(sorted(set(self._numbers.values()))):
            if level - below > _LARGEST_STEP:
                where = next(cells[cell] for cell, number in self._numbers.items() if number == level)
                raise UserError(
                    f"{where}: {level} lies far above the level {below}, and may be a code for a missing value; empty "
                    "those cells, or list all levels with --levels"
                )

    def of_knee(self, labels: Verdicts) -> Mapping[str, int | None]:
        """By part. Several readers count as they do for a KL grade, so a part on which they are divided has None."""
        by_part: dict[str, dict[str, str]] = defaultdict(dict)
        for name, cell in labels.items():
            role, _, reader = name.partition(" ")
            by_part[WHOLE_KNEE if role == "finding" else role][reader] = str(self._numbers[identity(cell)])
        return {
            part: int(it) if (it := verdict_that_counts(said)).isdigit() else None for part, said in by_part.items()
        }

    def name(self, level: int) -> str:
        """As the table has it."""
        return self.words[level] if self.words else str(level)

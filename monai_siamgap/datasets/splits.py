"""Dividing knees into training, validation and test, with each patient in one split."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from monai_siamgap.errors import UserError
from monai_siamgap.files import file_digest
from monai_siamgap.labels.layouts import LabelledCrop

_PAPER_SHARES = {"train": 7, "val": 1, "test": 2}
# What having a grade is worth to a split: more than all five are to the next. To each fold it is worth 1.
_WORTH = {"train": 100, "val": 10}


def split_knees(
    knees: list[LabelledCrop],
    earlier: Mapping[str, str] | None = None,
    together: Iterable[Sequence[LabelledCrop]] = (),
    spread: bool = True,
) -> list[LabelledCrop]:
    """Give every knee a split.

    A dataset's own splits stand; if it has no validation split, an eighth of its training patients become one.
    Without splits it is split 7:1:2 by grade. The split depends on the patients and grades alone, and not on the
    seed, so that models trained on one dataset share their held-out knees.

    Args:
        knees: the whole dataset.
        earlier: the split of each patient in an earlier split, which the patient keeps.
        together: sets of knees whose patients are dealt as one, such as those of identical images.
        spread: get each grade into training, then validation, then test. Releases 0.1 and 0.2 did not.

    Raises:
        UserError: if a patient is in two splits, or only some knees have one.
    """
    groups = _groups(knees, together)
    given = {knee.split for knee in knees}
    if given == {""}:
        return _deal(knees, _PAPER_SHARES, earlier or {}, groups, spread)
    first: dict[str, LabelledCrop] = {}
    for knee in knees:
        if not knee.split:
            raise UserError(f"{knee.path} has no split, but other knees have")
        other = first.setdefault(knee.patient_key, knee)
        if other.split != knee.split:
            raise UserError(
                f"one patient is in both {other.split} and {knee.split}: {other.path} and {knee.path} "
                "(if they are two patients, rename one, or give a label table with a patient column)"
            )
    if "val" in given:
        return knees
    training = [knee for knee in knees if knee.split == "train"]
    dealt = _deal(training, {"train": 7, "val": 1}, earlier or {}, groups, spread)
    return dealt + [knee for knee in knees if knee.split != "train"]


def fold_knees(
    knees: list[LabelledCrop], folds: int, fold: int, begun: Iterable[set[str]] = (), spread: bool = True
) -> list[LabelledCrop]:
    """Make one of ``folds`` shares of the patients the validation split, and the others the training split.

    A dataset's own test split stays out. Fold 0 is fold ``folds``, so that either way of counting covers them all.

    Args:
        knees, spread: as for :func:`split_knees`.
        folds, fold: how many there are, and which one validates.
        begun: the validation patients of earlier runs. If one is a fold that spreading would change, nothing is spread,
            so that a cross-validation that release 0.2 began ends with the same folds.
    """
    if any(knee.split for knee in knees):
        knees = split_knees(knees)  # for its checks
    pool, copies = [knee for knee in knees if knee.split != "test"], defaultdict(list)
    for knee in pool:
        copies[file_digest(knee.path)].append(knee)
    shares, groups = {str(index): 1 for index in range(folds)}, _groups(pool, copies.values())
    plain, dealt = (_deal(pool, shares, {}, groups, it) for it in (False, spread))
    changed = _patients_by_split(plain) - _patients_by_split(dealt)
    if changed and any(patients in changed for patients in begun):
        dealt = plain
    folded = [replace(knee, split="val" if int(knee.split) == fold % folds else "train") for knee in dealt]
    return folded + [knee for knee in knees if knee.split == "test"]


def _patients_by_split(knees: list[LabelledCrop]) -> set[frozenset[str]]:
    splits = {knee.split for knee in knees}
    return {frozenset(knee.patient_key for knee in knees if knee.split == split) for split in splits}


def _groups(knees: list[LabelledCrop], together: Iterable[Sequence[LabelledCrop]]) -> dict[str, str]:
    """For each patient, the first of those with whom they must share a split."""
    joined = DisjointSet(knee.patient_key for knee in knees)
    for first, *others in together:
        for other in others:
            joined.merge(first.patient_key, other.patient_key)
    return {patient: min(group) for group in joined.subsets() for patient in group}


def _deal(
    knees: list[LabelledCrop], shares: dict[str, int], earlier: Mapping[str, str], groups: dict[str, str], spread: bool
) -> list[LabelledCrop]:
    """Deal patients in a fixed shuffled order, each to the split that is furthest short of its share of their grades.

    scikit-learn's StratifiedGroupKFold does likewise, but only for equal folds, and may change between versions.
    """
    grades = defaultdict(list)
    for knee in knees:
        grades[groups[knee.patient_key]].append(knee.grade)
    dealt: Counter[tuple[str, int]] = Counter()
    splits = {}
    for patient in sorted(grades, key=lambda name: (name not in earlier, hashlib.sha256(name.encode()).digest())):
        # The head start makes a rare grade reach training first, and validation within its first five patients.
        fill = {split: sum(dealt[split, grade] + 0.3 for grade in grades[patient]) / shares[split] for split in shares}
        splits[patient] = earlier.get(patient) or min(fill, key=fill.__getitem__)
        dealt.update((splits[patient], grade) for grade in grades[patient])
    while spread and (move := _best_move(splits, grades, shares, earlier)):
        splits |= move
    return [replace(knee, split=splits[groups[knee.patient_key]]) for knee in knees]


def _best_move(
    splits: dict[str, str], grades: Mapping[str, list[int]], names: Collection[str], fixed: Collection[str]
) -> dict[str, str]:
    """The patient whose move does most for the splits that lack a grade, with their new split; or nothing."""
    holders = Counter((split, grade) for patient, split in splits.items() for grade in set(grades[patient]))

    def worth(patient: str, split: str) -> int:
        """Of the grades that no other patient gives the split."""
        alone = sum(holders[split, grade] == (splits[patient] == split) for grade in set(grades[patient]))
        return alone * _WORTH.get(split, 1)

    moves = ((patient, split) for patient in splits if patient not in fixed for split in names)
    gains = {(patient, split): worth(patient, split) - worth(patient, splits[patient]) for patient, split in moves}
    best = max(gains, key=gains.__getitem__, default=None)
    return dict([best]) if best and gains[best] > 0 else {}

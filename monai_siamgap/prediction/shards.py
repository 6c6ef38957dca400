"""The finished shards of one cohort, read as a whole. Their folders are never written to."""

import shutil
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from monai_siamgap.errors import UserError
from monai_siamgap.files import atomic
from monai_siamgap.prediction.summary import finished_cohort, listed_not_images
from monai_siamgap.results.format_1 import has_old_model_name, upgrade_pictures
from monai_siamgap.results.journal import Entry, Results, difference, read_journal, stored_format
from monai_siamgap.results.layout import FINISHED, attachments


class Shards:
    """All N output folders of ``--shard K/N``, in any order.

    Raises:
        UserError: if a shard is missing, unfinished or of another cohort.
    """

    def __init__(self, folders: Sequence[Path]) -> None:
        for folder in folders:
            if not (folder / FINISHED).is_file():
                raise UserError(f"{folder} holds no finished shard; run its command to the end")
        self._folders = sorted(folders, key=lambda folder: next(read_journal(folder))["shard"])
        requests = [next(read_journal(folder)) for folder in self._folders]
        found = [request.pop("shard") for request in requests]
        if found != [[number, len(folders)] for number in range(1, len(folders) + 1)]:
            raise UserError(f"give each of the N shards once, not {', '.join(f'{k}/{n}' for k, n in found)}")
        fullest = min(requests, key=lambda it: (has_old_model_name(it), "calibrated" not in it))
        if any(difference(fullest, request) for request in requests):
            raise UserError("the shards differ in their inputs, model or options")
        self.request = fullest | {"shard": [1, 1]}
        self.cohort, *others = map(finished_cohort, self._folders)
        if any(other != self.cohort for other in others):
            raise UserError("the input's files changed between the shards; run each shard's command again to catch up")
        self.not_images = sorted(file for folder in self._folders for file in listed_not_images(folder))

    def copy_into(self, results: Results) -> None:
        """Make a folder, which may hold an earlier merge, follow the shards."""
        wanted, held, cohort = self._entries(), list(results.entries()), set(self.cohort)
        same = {it["key"] for it in held if it["key"] in wanted and _is_same(it, wanted[it["key"]][1])}
        arrived = {entry["digest"] for key, (_, entry) in wanted.items() if key not in same}
        # Rows that no shard knows of were added by predict, unless their file has been renamed since.
        same |= {it["key"] for it in held if it["digest"] and it["digest"] not in arrived} - wanted.keys() - cohort
        if len(same) < len(held):
            results.keep_only(entry for entry in held if entry["key"] in same)
        files = {folder: attachments(folder) for folder in self._folders}
        old = {folder for folder in self._folders if stored_format(folder) == 1}
        for key, (folder, entry) in wanted.items():
            if key not in same:
                copies = [_copy(path, results.folder / path.relative_to(folder)) for path in files[folder].get(key, ())]
                if folder in old and not upgrade_pictures(copies):
                    entry["written_ns"] = 0
                results.add(entry)

    def _entries(self) -> dict[str, tuple[Path, Entry]]:
        """By key, each file's entry in the shard that now has it; then those of files that are gone."""
        entries = {it: {entry["key"]: entry for entry in list(read_journal(it))[1:]} for it in self._folders}
        owners = dict(zip(self.cohort, cycle(self._folders)))
        for folder in self._folders:
            for key in entries[folder]:
                owners.setdefault(key, folder)
        return {key: (folder, entries[folder][key]) for key, folder in owners.items() if key in entries[folder]}


def _is_same(one: Entry, other: Entry) -> bool:
    return (one["digest"], one["rows"]) == (other["digest"], other["rows"])


def _copy(source: Path, target: Path) -> Path:
    with atomic(target, sync=False) as partial:
        shutil.copyfile(source, partial)
    return target

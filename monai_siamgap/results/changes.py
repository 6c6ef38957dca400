"""Which of a folder's entries still hold, once files have been changed, renamed, copied or deleted."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from monai_siamgap.results.format_1 import is_untouched, looks_the_same
from monai_siamgap.results.identity import content_of, stamp_of
from monai_siamgap.results.journal import Entry


def still_valid(entries: Sequence[Entry], files: Mapping[str, str], seen: Collection[str]) -> list[Entry]:
    """The entries of files that are unchanged or merely gone.

    A renamed file loses its entry and is graded again, because a name can say which side a knee is.

    Args:
        entries: those of a results folder.
        files: the whole cohort's files as they are now, by key.
        seen: the keys of the cohort when the folder was last finished. A shard has no entry for most of them.
    """
    here = {entry["key"] for entry in entries if entry["key"] in files and not _is_gone(files[entry["key"]])}
    valid = {it["key"]: now for it in entries if it["key"] in here and (now := _confirmed(it, files[it["key"]]))}
    if gone := [entry for entry in entries if entry["key"] not in here]:
        arrived = [file for key, file in files.items() if key not in valid and (key in here or key not in seen)]
        valid |= {entry["key"]: entry for entry in _not_renamed(gone, arrived)}
    return [valid[entry["key"]] for entry in entries if entry["key"] in valid]


def _is_gone(file: str) -> bool:
    return Path(file).is_symlink() and not stamp_of(file)


def _confirmed(entry: Entry, file: str) -> Entry | None:
    """The entry, if the file holds what it did. One of format 1 gets its digest."""
    if entry["digest"] is None:
        content = content_of(file)
        if not (content.digest and is_untouched(entry, stamp_of(file))):
            return None
        return {name: value for name, value in entry.items() if name != "written_ns"} | content._asdict()
    if entry["stamp"] and entry["stamp"] == stamp_of(file):
        return entry
    return entry if content_of(file).digest == entry["digest"] else None


def _not_renamed(gone: Sequence[Entry], arrived: Sequence[str]) -> list[Entry]:
    digests = {content_of(file).digest for file in arrived} - {""}
    stamps = {tuple(stamp[:2]): stamp for stamp in map(stamp_of, arrived)}

    def is_renamed(entry: Entry) -> bool:
        if entry["digest"] is None:
            return looks_the_same(entry, stamps.get(tuple(entry["stamp"]), []))
        return entry["digest"] in digests

    return [entry for entry in gone if not is_renamed(entry)]

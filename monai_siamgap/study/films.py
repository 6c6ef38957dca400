"""Finding a result's film again, from any working directory."""

from pathlib import Path

from monai_siamgap.results.format_1 import looks_the_same
from monai_siamgap.results.identity import content_of, stamp_of
from monai_siamgap.results.journal import Entry


def film_of(entry: Entry, results: Path) -> Path | None:
    """The file that an entry's rows are of, if it is still there and unchanged.

    A relative path is tried from where it was graded, from here, and from the results and the folders above them.
    """
    bases = [Path(entry.get("base", "")), Path(), results, *results.absolute().parents]
    for path in dict.fromkeys(base / entry["rows"][0]["file"] for base in bases):
        if not (stamp := stamp_of(path)):
            continue
        if entry["digest"] is None:  # format 1
            if looks_the_same(entry, stamp):
                return path
        elif entry["stamp"] == stamp or content_of(path).digest == entry["digest"]:
            return path
    return None


def digest_of(entry: Entry, results: Path) -> str:
    """What readings know an entry's film by. Empty for a film of format 1 that is gone."""
    if entry["digest"] is None:
        return content_of(path).digest if (path := film_of(entry, results)) else ""
    return entry["digest"]

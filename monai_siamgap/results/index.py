"""Finding one entry of a journal that keeps growing, without holding the others in memory."""

import json
from pathlib import Path

from monai_siamgap.results.journal import Entry
from monai_siamgap.results.layout import JOURNAL


class Index:
    """Where each entry's line starts, by its ``key`` and its ``image``. The folder must be open as ``Results``."""

    def __init__(self, folder: Path) -> None:
        self._journal = folder / JOURNAL
        self._starts: dict[str, int] = {}
        self._count = 0
        with self._journal.open("rb") as stream:
            self._end = len(stream.readline())
        self.catch_up()

    def __len__(self) -> int:
        return self._count

    def catch_up(self) -> None:
        """Take in the entries that were added since the last call."""
        with self._journal.open("rb") as stream:
            stream.seek(self._end)
            for line in stream:
                entry = json.loads(line)
                self._starts |= {entry[name]: self._end for name in ("key", "image") if name in entry}
                self._end += len(line)
                self._count += 1

    def get(self, name: str) -> Entry | None:
        """The entry with this key or image, if there is one."""
        if name not in self._starts:
            return None
        with self._journal.open("rb") as stream:
            stream.seek(self._starts[name])
            return json.loads(stream.readline())

"""The DICOM results that the PACS does not have yet."""

import heapq
import threading
import time
from pathlib import Path
from typing import NamedTuple

from monai_siamgap.files import children
from monai_siamgap.service.durability import make_folder, mark

_LONGEST_PAUSE = 900


class PendingResult(NamedTuple):
    """A result that is ``due`` at a monotonic time, after the PACS refused it some times."""

    due: float
    number: int
    name: str
    refusals: int = 0


class Outbox:
    """A queue in which a refused result steps behind the others. One thread adds results, and one takes them.

    Args:
        results: the folder of the DICOM results.
        waiting, sent: folders with an empty file for each result, which moves from the one to the other. Since no
            result is sent twice, a PACS that answers each arrival by forwarding its whole study causes no loop.
    """

    def __init__(self, results: Path, waiting: Path, sent: Path) -> None:
        self.results, self._waiting, self._sent = results, make_folder(waiting), make_folder(sent)
        self._changed = threading.Condition()
        self._pending: list[PendingResult] = []
        self._names: set[str] = set()
        for path in children(waiting):
            self._enqueue(path.name)

    def __len__(self) -> int:
        return len(self._names)

    def add(self, key: str) -> None:
        """Queue those results of a film that have never been sent. Once this returns, that is on disk."""
        for name in (f"{key}-sr.dcm", f"{key}-sc.dcm"):
            if name not in self._names and not (self._sent / name).exists() and (self.results / name).is_file():
                mark(self._waiting / name)
                self._enqueue(name)

    def has_report(self, key: str) -> bool:
        """Whether a film's Structured Report has been sent, or is there to send."""
        return any((folder / f"{key}-sr.dcm").exists() for folder in (self._sent, self.results))

    def is_due(self, timeout: float) -> bool:
        """Wait for a result that should be sent now."""
        with self._changed:
            return self._changed.wait_for(
                lambda: bool(self._pending) and self._pending[0].due <= time.monotonic(), timeout
            )

    def take(self) -> PendingResult:
        """The first result, which must then be closed or postponed."""
        with self._changed:
            return heapq.heappop(self._pending)

    def close(self, result: PendingResult) -> None:
        """Note that the PACS has a result."""
        (self._waiting / result.name).replace(self._sent / result.name)
        self._names.remove(result.name)

    def postpone(self, result: PendingResult) -> None:
        """Try a result again after a pause, which doubles each time."""
        pause = min(2**result.refusals, _LONGEST_PAUSE)
        with self._changed:
            heapq.heappush(self._pending, result._replace(due=time.monotonic() + pause, refusals=result.refusals + 1))

    def _enqueue(self, name: str) -> None:
        with self._changed:
            self._names.add(name)
            heapq.heappush(self._pending, PendingResult(0, time.monotonic_ns(), name))
            self._changed.notify()

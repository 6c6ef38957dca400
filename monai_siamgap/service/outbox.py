"""The DICOM results, and whether the PACS has them."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from monai_siamgap.service.database import Database
from monai_siamgap.service.naming import film_key, result_names

_LONGEST_PAUSE = 900
_IN_PACS = ("sent", "expired")
_DELETED = "the file was deleted, and its film is needed to make it again"
# A film that waits under the same UID may be a correction, and then the result must not go out.
_NEXT = (
    "SELECT name, film, refusals FROM outbox WHERE state = 'waiting' AND due <= ? AND NOT EXISTS "
    "(SELECT 1 FROM inbox WHERE inbox.instance = outbox.instance AND inbox.name != outbox.film) "
    "ORDER BY due, rowid LIMIT 1"
)


class PendingResult(NamedTuple):
    """The ``name`` of a result's file and that of its ``film``, and how often it could not be sent."""

    name: str
    film: str
    refusals: int


class Outbox:
    """A queue in which a refused result steps behind the others. One thread adds results, and one takes them.

    It remembers what was sent. Since no result is sent twice, a PACS that answers each arrival by forwarding its whole
    study causes no loop.

    Args:
        results: the folder of the DICOM results.
        database: has the queue.
        remake: is called with the name of a film whose results have to be made again.
    """

    def __init__(self, results: Path, database: Database, remake: Callable[[str], None]) -> None:
        self.results, self._sql, self._remake = results, database, remake
        self._added = threading.Event()
        self._next: PendingResult | None = None
        with suppress(OSError):  # whoever starts the service may have mended the fault
            self._sql("UPDATE outbox SET due = 0, refusals = 0 WHERE state = 'waiting' AND refusals")

    def __len__(self) -> int:
        return self._sql.value("SELECT count(*) FROM outbox WHERE state = 'waiting'")

    def add(self, film: str, instance: str | None = None) -> None:
        """Queue those results of a film that have never been sent. Once this returns, that is on disk."""
        with self._sql.transaction():
            for name in (it for it in result_names(film_key(film)) if (self.results / it).is_file()):
                self._sql(
                    "INSERT INTO outbox (name, film, instance, state) VALUES (?, ?, ?, 'waiting') "
                    "ON CONFLICT (name) DO UPDATE "
                    "SET state = CASE WHEN state IN ('sent', 'expired') THEN 'sent' ELSE 'waiting' END, due = 0",
                    *(name, film, instance),
                )
        self._added.set()

    def withdraw(self, key: str) -> bool:
        """Forget a replaced film's results, so that they are never sent. Returns whether the PACS has any of them."""
        states = self._states(key)
        self._sql("DELETE FROM outbox WHERE name IN (?, ?)", *result_names(key))
        return any(state in _IN_PACS for state in states.values())

    def lacks_results(self, key: str) -> bool:
        """Whether a film's report, or a result that waits, is neither in the PACS nor there to send."""
        states = {result_names(key)[0]: ""} | self._states(key)
        return not all(state in _IN_PACS or (self.results / name).is_file() for name, state in states.items())

    def is_due(self, timeout: float) -> bool:
        """Wait for a result that should be sent now."""
        self._added.clear()
        with suppress(OSError):
            if not (rows := self._sql(_NEXT, time.time())) and self._added.wait(timeout):
                rows = self._sql(_NEXT, time.time())
            self._next = PendingResult(*rows[0]) if rows else None
            return bool(rows)
        time.sleep(timeout)
        return False

    def take(self) -> PendingResult:
        """The result that :meth:`is_due` found. It stays first until it is closed or postponed."""
        assert self._next
        return self._next

    def close(self, result: PendingResult) -> None:
        """Note that the PACS has a result."""
        self._sql("UPDATE outbox SET state = 'sent', cause = '' WHERE name = ?", result.name)

    def postpone(self, result: PendingResult, cause: str) -> None:
        """Try a result again after a pause, which doubles each time."""
        due = time.time() + min(2 ** min(result.refusals, 30), _LONGEST_PAUSE)
        self._sql(
            "UPDATE outbox SET due = ?, refusals = refusals + 1, cause = ? WHERE name = ?", due, cause, result.name
        )

    def mark_missing(self, result: PendingResult) -> None:
        """Leave a result whose file is gone unsent, until its film has made it again."""
        self.postpone(result, _DELETED)
        self._remake(result.film)

    def remake_missing(self) -> None:
        """Look for such results now, before their films expire."""
        for name, film in self._sql("SELECT name, film FROM outbox WHERE state = 'waiting'"):
            if not (self.results / name).is_file():
                self._remake(film)

    def causes(self) -> list[tuple[str, int]]:
        """Each cause for which results could not be sent, and their number."""
        return self._sql("SELECT cause, count(*) FROM outbox WHERE state = 'waiting' AND cause != '' GROUP BY cause")

    def expire(self, has_film: Callable[[str], bool]) -> None:
        """Delete the results that the PACS has confirmed, and whose films are gone. That frees room to note it."""
        sent = self._sql("SELECT name, film FROM outbox WHERE state = 'sent' AND NOT is_kept")
        names = [name for name, film in sent if not has_film(film)]
        for name in names:
            (self.results / name).unlink(missing_ok=True)
        with self._sql.transaction():
            for name in names:
                self._sql("UPDATE outbox SET state = 'expired' WHERE name = ?", name)

    def _states(self, key: str) -> dict[str, str]:
        return dict(self._sql("SELECT name, state FROM outbox WHERE name IN (?, ?)", *result_names(key)))

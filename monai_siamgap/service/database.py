"""The SQLite database of a store."""

import errno
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monai_siamgap.release import FORMAT

_SCHEMA = (
    """CREATE TABLE inbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL,  -- of the film's file
        instance TEXT,  -- a hash of its SOP Instance UID
        is_upload INTEGER NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,  -- those that failed, or that the process did not outlive
        due REAL NOT NULL DEFAULT 0,
        fault TEXT NOT NULL DEFAULT '')""",
    "CREATE INDEX inbox_by_name ON inbox (name)",
    "CREATE INDEX inbox_by_instance ON inbox (instance)",
    """CREATE TABLE outbox (
        name TEXT PRIMARY KEY,  -- of the result's file
        film TEXT NOT NULL,  -- the name of its film's file
        instance TEXT,  -- its film's
        state TEXT NOT NULL,  -- held, waiting, sent or expired
        is_kept INTEGER NOT NULL DEFAULT 0,  -- whether it never expires
        refusals INTEGER NOT NULL DEFAULT 0,
        due REAL NOT NULL DEFAULT 0,
        cause TEXT NOT NULL DEFAULT '')""",
    "CREATE INDEX outbox_by_state ON outbox (state, due)",
    "CREATE TABLE films (key TEXT PRIMARY KEY, record BLOB NOT NULL)",
    "CREATE TABLE aliases (alias TEXT, key TEXT, PRIMARY KEY (alias, key)) WITHOUT ROWID",
)


class Database:
    """One connection, which threads take in turns. Its failures are raised as ``OSError``, like those of any file.

    Args:
        path: its file.
        fill: gives a new database its first rows, in the transaction that makes its tables.
    """

    def __init__(self, path: Path, fill: Callable[["Database"], None]) -> None:
        self._lock = threading.RLock()
        with self._turn():
            self._connection = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        # Without the shared memory that other readers would need, it opens and can be read on a full disk.
        for setting in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = FULL"):
            self(f"PRAGMA {setting}")
        if not self.value("PRAGMA user_version"):
            with self.transaction():
                for statement in (*_SCHEMA, f"PRAGMA user_version = {FORMAT}"):
                    self(statement)
                fill(self)

    def __call__(self, statement: str, *values: object) -> list[Any]:
        """Run a statement, and give its rows. Outside a transaction, a change is on disk when this returns."""
        with self._turn():
            return self._connection.execute(statement, values).fetchall()

    def value(self, statement: str, *values: object) -> Any:
        """The first cell of a query, or None."""
        return next((row[0] for row in self(statement, *values)), None)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block's changes are made, or none."""
        with self._turn(), self._connection:
            self._connection.execute("BEGIN")
            yield

    def close(self) -> None:
        with self._turn():
            self._connection.close()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.DatabaseError as error:
                is_full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
                raise OSError(errno.ENOSPC if is_full else errno.EIO, f"SQLite: {error}") from error

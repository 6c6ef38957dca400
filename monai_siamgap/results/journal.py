"""An output folder of ``siamgap predict``, which grows file by file and survives a kill or a full disk at any moment.

The journal is the record: a first line that says what was asked, then a line for each finished file.
``predictions.csv`` follows it: what the journal has and the table lacks is appended. Pictures and DICOM results are
written before their file's line, and deleted if there is none.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from monai_siamgap.bundles.bundle import FORMAT
from monai_siamgap.errors import UserError
from monai_siamgap.files import atomic, lock, require_empty
from monai_siamgap.inference.finding import COLUMNS
from monai_siamgap.results import format_1
from monai_siamgap.results.layout import FEATURES, JOURNAL, REPORT, TABLE, attachments
from monai_siamgap.results.table import missing_lines, table_lines

Entry = dict[str, Any]
"""A finished file. It has a ``key``, ``digest``, ``stamp`` and ``rows``. Where they apply, it has the ``base`` of a
relative path, the ``turns`` that made the film upright, the ``size`` of the film in its pictures and whether that
``is_crop``, its joint spaces' ``outlines`` and ``spacing_source``, ``unwritten``, which says why any results could not
be made, and the ``image`` by which the service knows a DICOM film again in another encoding."""


def read_journal(folder: Path) -> Iterator[dict[str, Any]]:
    """The request, then each whole entry, in the present format whichever they are stored in. Nothing is written.

    Raises:
        UserError: if the folder is a later release's.
    """
    is_old, written_ns = stored_format(folder) == 1, (folder / JOURNAL).stat().st_mtime_ns
    with (folder / JOURNAL).open("rb") as stream:
        request = json.loads(stream.readline())
        yield format_1.upgrade_request(request) if is_old else request
        for entry in (json.loads(line) for line in stream if line.endswith(b"\n")):
            yield format_1.upgrade_entry(entry, written_ns) if is_old else entry


def stored_format(folder: Path) -> int:
    """The format in which a results folder is on disk."""
    with (folder / JOURNAL).open("rb") as stream:
        stored = json.loads(stream.readline())["format"]
    if stored > FORMAT:
        raise UserError(f"{folder} holds results of a later monai-siamgap; upgrade the package")
    return stored


def difference(one: dict[str, Any], other: dict[str, Any]) -> str | None:
    """The name of a setting in which two requests differ, if there is one."""
    by_weights = format_1.has_old_model_name(one) or format_1.has_old_model_name(other)
    if one["weights"] != other["weights"] or not (by_weights or one["model"] == other["model"]):
        return "model"
    # Whether a model is calibrated follows from its weights, and a journal need not say.
    return next((name for name in one if name not in ("model", "calibrated") and one[name] != other.get(name)), None)


class Results:
    """Opens an output folder for writing, and brings it to the present format; use it in a ``with`` block.

    Args:
        folder: new or empty, or with the results of the same request.
        request: what decides the results.

    Raises:
        UserError: if writing would overwrite or mix with other results.
    """

    def __init__(self, folder: Path, request: dict[str, Any]) -> None:
        self.folder = folder
        self.request: dict[str, Any] = {"format": FORMAT} | request
        self.table, self._journal = folder / TABLE, folder / JOURNAL

    def __enter__(self) -> Self:
        if not self._journal.is_file():
            require_empty(self.folder)
        with ExitStack() as stack:
            stack.enter_context(lock(self.folder))
            self._open()
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def entries(self) -> Iterator[Entry]:
        """The finished files, in the table's order."""
        lines = read_journal(self.folder)
        next(lines)
        return lines

    def add(self, entry: Entry, sync: bool = False) -> None:
        """Record a finished file; with ``sync``, on disk. If that fails, the folder is as it was, and can go on."""
        if not self.table.exists():  # somebody has moved it away
            _append(self.table, missing_lines(self.table, self.entries(), COLUMNS))
        lines = {self._journal: json.dumps(entry).encode() + b"\n", self.table: table_lines(entry["rows"], COLUMNS)}
        with ExitStack() as undo:
            for path, line in lines.items():
                undo.callback(os.truncate, path, path.stat().st_size)
                _append(path, line, sync)
            undo.pop_all()

    def keep_only(self, entries: Iterable[Entry]) -> None:
        """Make these the folder's entries, and leave no trace of any other."""
        with atomic(self._journal) as partial, partial.open("w") as stream:
            stream.writelines(json.dumps(line) + "\n" for line in (self.request, *entries))
            stream.flush()
            # Once there was room for the journal, but before it counts: a kill would leave a table that looks edited.
            self.table.unlink(missing_ok=True)
            for name in (REPORT, FEATURES):
                (self.folder / name).unlink(missing_ok=True)
        self._catch_up()

    def _open(self) -> None:
        if not self._journal.is_file():
            self.keep_only([])
            return
        earlier = next(read_journal(self.folder))
        if (name := difference(self.request, earlier)) == "model":
            raise UserError(
                f"{self.folder} holds results that differ in model; give the bundle of model {earlier['model']} "
                "with --bundle, or choose another output folder"
            )
        if name:
            raise UserError(f"{self.folder} holds results that differ in {name}; choose another output folder")
        if format_1.has_old_model_name(self.request):
            self.request["model"] = earlier["model"]
        self.request = earlier | self.request
        if stored_format(self.folder) == 1:
            self._upgrade()
            return
        self._catch_up()
        if earlier["model"] != self.request["model"] or "calibrated" in self.request.keys() - earlier.keys():
            self.keep_only(self.entries())

    def _upgrade(self) -> None:
        entries, files = list(self.entries()), attachments(self.folder)
        missing_lines(self.table, entries, format_1.FORMAT_1_COLUMNS)
        for entry in entries:
            if not format_1.upgrade_pictures(files.get(entry["key"], ())):
                entry["written_ns"] = 0  # so its file is graded again
        self.keep_only(entries)

    def _catch_up(self) -> None:
        entries = list(self.entries())
        missing = missing_lines(self.table, entries, COLUMNS)
        keys = {entry["key"] for entry in entries}
        for path in (path for key, paths in attachments(self.folder).items() if key not in keys for path in paths):
            path.unlink()
        os.truncate(self._journal, self._journal.read_bytes().rfind(b"\n") + 1)
        _append(self.table, missing)


def _append(path: Path, content: bytes, sync: bool = False) -> None:
    with path.open("ab") as stream:
        stream.write(content)
        if sync:
            stream.flush()
            os.fsync(stream.fileno())

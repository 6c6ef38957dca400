"""The CSV files of a results folder to which readers only ever add lines. A line is a dataclass of texts."""

import csv
import io
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Generic, TypeVar

from filelock import FileLock

from monai_siamgap.errors import UserError
from monai_siamgap.files import from_cell, to_cells

Line = TypeVar("Line", bound=Any)
DIGEST = "[0-9a-f]{64}"


def now() -> str:
    """A line's time."""
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class LineFile(Generic[Line]):
    """One such file.

    Attributes:
        name: in the folder.
        kind: of its lines, whose fields are its columns.
        noun: what a line is, for an error.
        checked: gives a line in its plain form, or raises ``ValueError``.
    """

    name: str
    kind: type[Line]
    noun: str
    checked: Callable[[Line], Line]

    @property
    def columns(self) -> tuple[str, ...]:
        """The header of a new file."""
        return tuple(it.name for it in fields(self.kind))

    def add(self, folder: Path, lines: Iterable[Line]) -> None:
        """Append lines in the file's layout. They are on disk when this returns. Processes may do so at once."""
        path, columns = folder / self.name, self.columns
        with FileLock(folder / f".{path.stem}.lock"), path.open("a+b") as stream:
            stream.seek(0)
            stream.truncate(len(whole := self._whole(stream.read())))
            header, separator = _layout(whole) if whole else (columns, ",")
            writer = csv.writer(text := io.StringIO(), delimiter=separator)
            if not whole.endswith(b"\n"):
                writer.writerow([] if whole else header)
            writer.writerows(to_cells([getattr(line, it) if it in columns else "" for it in header]) for line in lines)
            stream.write(text.getvalue().encode())
            stream.flush()
            os.fsync(stream.fileno())

    def read(self, folder: Path) -> list[Line]:
        """All lines. The file may be missing, or may have been saved again by pandas or a spreadsheet.

        Raises:
            UserError: if a line cannot be read.
        """
        path, columns = folder / self.name, self.columns
        content = self._whole(path.read_bytes()) if path.is_file() else b""
        try:
            rows = csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=_layout(content)[1])
        except UnicodeDecodeError as error:
            raise UserError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8', or restore it from a copy") from error

        def parsed(cells: dict[str, str]) -> Line:
            if None in cells:
                raise ValueError
            return self.checked(self.kind(*(from_cell(cells[name].strip()) for name in columns)))

        try:
            return [parsed(cells) for cells in rows if any(cells.values())]
        except (KeyError, AttributeError, ValueError, csv.Error) as error:
            raise UserError(
                f"{path}, line {rows.line_num} is no {self.noun}; mend it, or restore the file from a copy"
            ) from error

    def _whole(self, content: bytes) -> bytes:
        """Without a last line that a kill cut short, which was never confirmed."""
        last = content[max(content.rfind(b"\n"), content.rfind(b"\r")) + 1 :]
        header, separator = _layout(content)
        cells = next(csv.reader([last.decode(errors="replace")], delimiter=separator), [])
        is_whole = not last or (set(self.columns) <= set(header) and len(cells) >= len(header))
        return content if is_whole else content[: -len(last)]


def _layout(content: bytes) -> tuple[Sequence[str], str]:
    """The header and the separator."""
    first = content.partition(b"\n")[0].partition(b"\r")[0].decode("utf-8-sig", "replace")
    separator = max(",;\t", key=first.count)
    return next(csv.reader([first], delimiter=separator), []), separator

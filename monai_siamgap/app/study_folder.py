"""The label table, the summary and the calibration of a results folder, by the code of their commands."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from monai_siamgap import __version__
from monai_siamgap.app.choices import Product, Table, TableOptions, changing_choices, read_choices
from monai_siamgap.app.notes import warnings_of
from monai_siamgap.errors import UserError
from monai_siamgap.files import children, file_digest, short_hash
from monai_siamgap.labels.tables import TABLE_SUFFIXES, likely_headers
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.layout import STUDY
from monai_siamgap.study.loading import open_study

_RECORDS = (".csv", ".json", ".jsonl")


class StudyFolder:
    """Each table, summary and bundle gets a new name in the results' ``siamgap-study``. Any thread may use it."""

    def __init__(self, results: Path, bundle: Path | None = None) -> None:
        self.path, self._results, self._bundle, self._lock = results / STUDY, results, bundle, threading.RLock()

    def add_table(self, upload: Path, name: str) -> None:
        """Make an uploaded file the label table. Of its name only the ending goes into a path."""
        suffix = next((it for it in TABLE_SUFFIXES if name.lower().endswith(it)), None)
        if not suffix:
            raise UserError(f"a label table is one of {', '.join(TABLE_SUFFIXES)}; save it as one of these")
        with self._lock:
            path = upload.rename(self._fresh("labels", suffix))
            try:
                headers = likely_headers(path)
            except UserError as error:
                path.unlink()
                raise UserError(str(error).replace(str(path), name)) from None
            self._try_table(Table(file=path.name, name=name, headers=headers))

    def set_options(self, options: TableOptions) -> None:
        """Read the table with other options."""
        with self._lock:
            if table := read_choices(self._results).table:
                self._try_table(Table(file=table.file, name=table.name, headers=table.headers, options=options))

    def remove_table(self) -> None:
        """Go on without it. Its file stays, since earlier summaries were made from it."""
        with self._lock, changing_choices(self._results) as choices:
            choices.table = None

    def summarize(self) -> Path:
        """The folder of an up-to-date summary, which is made if there is none."""
        from monai_siamgap.study.summarizing import summarize

        with self._working() as notes:
            last, made_from = read_choices(self._results).summary, self._state()
            if last and last.made_from == made_from and (self.path / last.folder / "summary.html").is_file():
                return self.path / last.folder
            summarize(self._results, folder := self._fresh("summary"), **self._table_arguments())
            with changing_choices(self._results) as choices:
                choices.summary = Product(folder=folder.name, made_from=made_from, notes=notes)
            return folder

    def calibrate(self) -> None:
        """Write a new bundle, and note the outcome among the choices."""
        from monai_siamgap.calibration.calibrating import calibrate
        from monai_siamgap.calibration.site_bundle import metric_rows

        with self._working() as notes:
            arguments, made_from = self._table_arguments(), self._state()
            arguments.pop("by", None)
            self.path.mkdir(exist_ok=True)
            record = calibrate(self._results, folder := self._fresh("bundle"), bundle=self._bundle, **arguments)
            outcome = {"applied": record["applied"], "metrics": metric_rows(record)}
            with changing_choices(self._results) as choices:
                choices.bundle = Product(folder=folder.name, made_from=made_from, notes=notes, **outcome)

    @contextmanager
    def _working(self) -> Iterator[list[str]]:
        with self._lock, warnings_of("labels", "study", "calibration") as notes:
            yield notes

    def _try_table(self, table: Table) -> None:
        path, options = self.path / table.file, table.options
        with self._working() as notes:
            try:
                study = open_study(
                    ResultsFolder(self._results), path, options.project or None, options.columns, options.by
                )
                table.roles, table.rows = dict(study.table.roles), len({it.number for it in study.table.rows})
            except UserError as error:
                table.error = str(error).replace(str(path), table.name)
        table.notes = notes
        with changing_choices(self._results) as choices:
            choices.table = table

    def _table_arguments(self) -> dict[str, Any]:
        if not (table := read_choices(self._results).table):
            return {}
        project = table.options.project or None
        return table.options.model_dump() | {"labels": self.path / table.file, "project": project}

    def _state(self) -> str:
        files = [it for it in children(self._results) if it.suffix in _RECORDS and it.is_file()]
        if table := read_choices(self._results).table:
            files += [it for it in [self.path / table.file] if it.is_file()]
        is_finished = ResultsFolder(self._results).is_finished
        return short_hash([__version__, is_finished, table and table.options, *map(file_digest, files)])

    def _fresh(self, kind: str, suffix: str = "") -> Path:
        return next(path for number in count(1) if not (path := self.path / f"{kind}-{number}{suffix}").exists())

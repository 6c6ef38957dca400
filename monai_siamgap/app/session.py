"""What a reader may see and do, apart from how it reaches the browser."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from monai_siamgap.app.cases import Case, cases_of, draw_sample
from monai_siamgap.app.drawn import BoxGrader, box_in, drawn_case
from monai_siamgap.app.film_cache import FilmCache
from monai_siamgap.app.reading_log import ReadingLog
from monai_siamgap.errors import UserError
from monai_siamgap.outputs.page import Row, overview, render_page
from monai_siamgap.records.boxes import Box
from monai_siamgap.results.identity import stamp_of
from monai_siamgap.results.journal import read_journal
from monai_siamgap.results.layout import JOURNAL, PICTURES

# All that the page learns of a knee before it is read. A file's name is left out: its folder can be a grade.
_BLIND_FIELDS = ("id", "key", "side", "size", "is_crop", "is_knee", *Box._fields)


class ReviewSession:
    """One reader at one results folder, to which only readings are written. Any thread may use it.

    Args:
        folder: the results, in any format.
        reader: the name in ``readings.csv``.
        sample: how many random knees to read blind. Without it, every row is offered with its answer.
        bundle: grades drawn boxes.
    """

    def __init__(self, folder: Path, reader: str, sample: int | None = None, bundle: Path | None = None) -> None:
        if not (folder / JOURNAL).is_file():
            raise UserError(f"{folder} holds no results; give the output folder of siamgap predict")
        self.folder, self.sample, self.films = folder, sample, FilmCache(folder)
        self.token = hashlib.sha256(ascii((folder.resolve(), reader, bool(sample))).encode()).hexdigest()[:16]
        self._log, self._lock = ReadingLog(folder, reader), threading.RLock()
        self._stamp: list[int] = []
        self._catch_up()
        self._grade_box = BoxGrader(bundle, self._request)

    def __len__(self) -> int:
        return len(self._listed)

    def case(self, name: str) -> Case:
        """The case of an id on the page."""
        if case := self._cases.get(name):
            return case
        raise UserError("This knee is not among the results any more; reload the page.")

    def page(self) -> bytes:
        """The page, for the results and readings as they are now."""
        with self._lock:
            self._catch_up()
            drawn = defaultdict(list)
            for case in self._boxes_read():
                self._cases[case.row["id"]] = case
                drawn[case.row["drawn_on"]].append(case)
            rows = [self._shown(it) for case in self._listed for it in (case, *drawn[case.row["id"]])]
            values = {} if self.sample else overview([case.row for case in self._listed])
            data = {"rows": rows, "session": self.token, "sample": bool(self.sample), "reader": self._log.reader}
            return render_page("review.html", self.folder, self._request, data, values, __package__)

    def read(self, name: str, verdict: str, side: str = "") -> list[Row]:
        """Record a reading. Like the other actions, it gives the rows that have changed."""
        case = self.case(name)
        if not case.is_knee:
            raise UserError("This file could not be read, so it has no knee to grade.")
        self.films.check(case)
        with self._lock:
            self._log.write(case, verdict, side, blind=name in self._numbers)
            return self._with_copies(case)

    def undo(self) -> list[Row]:
        with self._lock:
            return self._with_copies(self._log.undo())

    def reveal(self, name: str) -> list[Row]:
        """Show the model's answer for a knee that has been read, which makes that reading final."""
        with self._lock:
            if not self._shown(case := self.case(name))["verdict"]:
                raise UserError("Read this knee first.")
            self._log.make_final(case)
            return [self._shown(case)]

    def draw(self, name: str, box: Box) -> list[Row]:
        """Grade a box on a refused film, as a new row."""
        source = self.case(self.case(name).row.get("drawn_on", name))
        if any(self._is_blind(it) for it in self._listed if it.film == source.film):
            raise UserError("A box gets the model's answer, so first finish this film's knees in the sample.")
        if not source.row["reason"]:
            raise UserError("A box can be drawn only on a film that the page shows as refused.")
        case = self._grade_box(source, self.films.open(source), box)
        with self._lock:
            return [self._shown(self._cases.setdefault(case.row["id"], case))]

    def map_of(self, name: str) -> Path | None:
        """The report's Grad-CAM picture of a case, if there is one and it may be shown."""
        case = self.case(name)
        path = self.folder / PICTURES / f"{case.row['key']}-{case.knee}-map.jpg"
        return path if not self._is_blind(case) and path.is_file() else None

    def _is_blind(self, case: Case) -> bool:
        return case.row["id"] in self._numbers and not self._log.is_final(case)

    def _shown(self, case: Case) -> Row:
        row, reading = case.row, self._log.reading_of(case)
        if self._is_blind(case):
            row = {name: row[name] for name in _BLIND_FIELDS}
            row |= {"blind": True, "file": f"Knee {self._numbers[row['id']]}"}
            reading = reading if reading and reading.sampled == "1" else None  # it is asked again, and blind
        else:
            row = row | {"has_map": bool(row["size"] and not row["reason"] and not case.box_cell)}
        if reading and reading.side:
            row |= {"side": reading.side, "side_source": "you"}
        return row | {"verdict": reading.verdict if reading else ""}

    def _with_copies(self, case: Case) -> list[Row]:
        same = (it for it in self._cases.values() if it.knee == case.knee and it.film == case.film and it is not case)
        return [self._shown(it) for it in (case, *same)]

    def _catch_up(self) -> None:
        """Follow a rerun of ``predict``, and readings that were made elsewhere."""
        if (stamp := stamp_of(self.folder / JOURNAL)) != self._stamp:
            self._request, *entries = read_journal(self.folder)
            cases = cases_of(entries, self.folder)
            self.missing = len({it.row["key"] for it in cases if it.is_knee and not it.film})
            if self.sample and self._request.get("served"):  # the service deletes old films, and nobody can read those
                cases = [it for it in cases if (self.folder / it.row["file"]).is_file()]
            self._listed = draw_sample(cases, self.sample) if self.sample else cases
            self._numbers = {it.row["id"]: number for number, it in enumerate(self._listed, 1) if self.sample}
            self._cases, self._stamp = {it.row["id"]: it for it in self._listed}, stamp
        self._log.catch_up()

    def _boxes_read(self) -> Iterator[Case]:
        """The cases of the boxes that the reader has drawn and read."""
        readings = self._log.catch_up()
        refused = {it.film: it for it in self._listed if it.row["reason"] and not self._is_blind(it)}
        for reading in (it for it in readings if it.box and it.film in refused):
            source = refused[reading.film]
            with suppress(UserError):  # its film is gone, and the refused row says so
                box = self.films.from_tags(source, box_in(reading.box))
                probabilities = zip(self._request["grades"], map(float, reading.probabilities.split()), strict=False)
                case = drawn_case(source, box, dict(probabilities))
                case.knee, case.box_cell, case.probabilities_cell = reading.knee, reading.box, reading.probabilities
                yield case

"""One reader's calipers and markers: checking them, writing them, and showing a knee with them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monai_siamgap.app.items import ReviewItem
from monai_siamgap.errors import UserError
from monai_siamgap.labels.calipers import MARKER, MOVED, ReaderCaliper, add_caliper, read_calipers
from monai_siamgap.labels.lines import now
from monai_siamgap.labels.readers import reader_key
from monai_siamgap.outputs.page import PageRow, page_row
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.records.measurements import ADULT_PLATEAU_MM, PLATEAU_MM, MeasurementInfo
from monai_siamgap.study.widths import calipers_of, lacks_millimetres, scales_of, with_calipers

Infos = Sequence[MeasurementInfo]


class CaliperLog:
    """A reader's lines in ``calipers.csv``."""

    def __init__(self, folder: Path, reader: str) -> None:
        self._folder, self._reader = folder, reader
        self._by_film: dict[str, list[ReaderCaliper]] = {}

    def catch_up(self) -> None:
        """Take in what another process has added."""
        own = [it for it in read_calipers(self._folder) if reader_key(it.reader) == reader_key(self._reader)]
        self._by_film = {}
        for line in own:
            self._by_film.setdefault(line.film, []).append(line)

    def row_of(self, item: ReviewItem, infos: Infos) -> PageRow:
        """An item's row with the reader's values, and with what the reader can change."""
        knee, used = self._corrected(item, infos)
        done = {(it.measurement, it.part): it.action for it in used}
        shapes = calipers_of(item.knee) | calipers_of(knee)
        return page_row(item.film, item.index, knee, infos) | {
            "calipers": [
                {"measurement": name, "part": part, "ends": it.points.round(2).tolist()}
                | {"action": done.get((name, part), "")}
                for (name, part), it in shapes.items()
            ],
            "takes_marker": any(
                lacks_millimetres(it, item.knee.measurements[it.name]) for it in _measured(item.knee, infos)
            ),
        }

    def column_mm(self, item: ReviewItem, infos: Infos, aspect: float) -> float | None:
        """The width of a pixel of an item's film, if that is known."""
        told = [scales_of(it, item.knee.measurements[it.name], aspect).get("mm") for it in _measured(item.knee, infos)]
        marked = [float(it.mm) / it.length for it in self._corrected(item, infos)[1] if it.action == MARKER]
        return next(filter(None, told + marked), None)

    def write(self, item: ReviewItem, line: ReaderCaliper, infos: Infos) -> ReaderCaliper:
        """Record a line on disk, and give the one that would take it back.

        Raises:
            UserError: if it would give the knee no value, or a value that cannot be.
        """
        if line.knee and (line.measurement, line.part) not in calipers_of(item.knee):
            raise UserError("This knee has no such caliper; reload the page.")
        if line.action == MARKER and not (line.length and float(line.mm) > 0):
            raise UserError("Drag a line from one end of the marker to the other, and give its length.")
        knee, used = with_calipers(item.knee, item.index, infos, [line])
        if line.action in (MOVED, MARKER) and not used:
            raise UserError(
                "This knee has millimetres already, or no width that gives a scale."
                if line.action == MARKER
                else "These results have no scale for this knee. Reject the width, or grade into a new folder."
            )
        low, high = ADULT_PLATEAU_MM
        for plateau in (float(it.values.get(PLATEAU_MM, low)) for it in knee.measurements.values()):
            if line.action == MARKER and not low <= plateau <= high:
                raise UserError(f"That makes the tibial plateau {plateau:.0f} mm wide; check the line and its length.")
        self.catch_up()
        earlier = next((it for it in self._by_film.get(line.film, ()) if it.key == line.key), None)
        self.restore(line)
        return earlier or replace(line, action="", ends="", aspect="", mm="")

    def restore(self, line: ReaderCaliper) -> None:
        """Make a line count again."""
        add_caliper(self._folder, replace(line, time=now()))
        self.catch_up()

    def _corrected(self, item: ReviewItem, infos: Infos) -> tuple[KneeRecord, list[ReaderCaliper]]:
        lines = self._by_film.get(item.film.read_as)
        return with_calipers(item.knee, item.index, infos, lines) if lines else (item.knee, [])


def _measured(knee: KneeRecord, infos: Infos) -> Infos:
    return [it for it in infos if it.name in knee.measurements]

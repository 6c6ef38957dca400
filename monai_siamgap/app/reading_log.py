"""One reader's readings: writing them, taking them back, and keeping blind ones blind."""

from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from monai_siamgap.app.drawn import name_for
from monai_siamgap.app.items import ReviewItem
from monai_siamgap.errors import UserError
from monai_siamgap.labels.readers import reader_key
from monai_siamgap.labels.readings import ReaderGrade, add_reading, read_readings
from monai_siamgap.results.identity import stamp_of
from monai_siamgap.results.layout import READINGS

_FINAL = (
    "This blind reading of the random sample is final, since the model's answer could have been seen after it. "
    "For a second opinion, read under another name with --reader."
)


class ReadingLog:
    """A reader's lines in ``readings.csv``.

    A blind reading can be changed only in the run that made it, and until the model's answer is shown. A later change
    would either count as blind when it is not, or take just the disputed knees out of the random sample.
    """

    def __init__(self, folder: Path, reader: str) -> None:
        self._folder, self.reader = folder, reader
        self._own: dict[tuple[str, str], ReaderGrade] = {}
        self._stamp: tuple[int, ...] | None = None
        self._box_names: dict[str, str] = {}
        self._unseen: set[tuple[str, str]] = set()
        self._history: list[tuple[ReviewItem, ReaderGrade | None]] = []

    def catch_up(self) -> list[ReaderGrade]:
        """The reader's readings, with those that another process has added."""
        if (stamp := stamp_of(self._folder / READINGS)) != self._stamp:
            own = (it for it in read_readings(self._folder) if reader_key(it.reader) == reader_key(self.reader))
            self._own = {(it.film, it.knee): it for it in own}
            self._stamp = stamp
        return list(self._own.values())

    def key(self, item: ReviewItem) -> tuple[str, str]:
        """Its film and its knee, as ``readings.csv`` names them."""
        return item.film.read_as, self._box_names.get(item.id, item.name)

    def reading_of(self, item: ReviewItem) -> ReaderGrade | None:
        """The reading that counts. A box that was drawn again has lost its reading to the new one."""
        reading = self._own.get(self.key(item))
        return reading if reading and reading.box == item.box_cell else None

    def is_final(self, item: ReviewItem) -> bool:
        """Whether the item was read blind, and may be shown with the model's answer."""
        reading = self.reading_of(item)
        return bool(reading and reading.sampled == "1" and self.key(item) not in self._unseen)

    def make_final(self, item: ReviewItem) -> None:
        self._unseen.discard(self.key(item))

    def write(self, item: ReviewItem, verdict: str, side: str, blind: bool) -> None:
        """Record a verdict and a side, which are on disk when this returns."""
        with FileLock(self._folder / ".review.lock"):  # two readers must not give two boxes one name
            self.catch_up()
            if item.box_cell and not self.reading_of(item):
                self._box_names[item.id] = name_for(item, read_readings(self._folder))
                side = side or item.knee.side
            earlier, is_final = self._own.get(self.key(item)), self.is_final(item)
            if earlier and is_final and verdict != earlier.verdict:
                raise UserError(_FINAL)
            sampled = str(int(blind or is_final))
            cells = side or (earlier.side if earlier else ""), sampled, item.box_cell, item.probabilities_cell
            self._add(ReaderGrade(self.reader, *self.key(item), verdict, *cells))
        if blind and not is_final:
            self._unseen.add(self.key(item))
        self._history.append((item, earlier))

    def undo(self) -> ReviewItem:
        """Put back what held before this run's last reading, and give its item."""
        if not self._history:
            raise UserError("There is nothing to undo.")
        item, earlier = self._history[-1]
        with FileLock(self._folder / ".review.lock"):
            self.catch_up()
            now = self.reading_of(item)
            if (
                now
                and self.is_final(item)
                and not (earlier and earlier.sampled == "1" and earlier.verdict == now.verdict)
            ):
                self._history.pop()
                raise UserError(_FINAL)
            nothing = ReaderGrade(self.reader, *self.key(item), "")
            self._add(replace(earlier, time=nothing.time) if earlier else nothing)
        self._history.pop()
        return item

    def _add(self, reading: ReaderGrade) -> None:
        add_reading(self._folder, reading)
        self._stamp = stamp_of(self._folder / READINGS)
        self._own.pop((reading.film, reading.knee), None)
        if reading.verdict:
            self._own[reading.film, reading.knee] = reading

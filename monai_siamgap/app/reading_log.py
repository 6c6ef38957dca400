"""One reader's readings: writing them, taking them back, and keeping blind ones blind."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from monai_siamgap.app.drawn import name_for
from monai_siamgap.app.items import ReviewItem
from monai_siamgap.errors import UserError
from monai_siamgap.labels.draws import knee_id
from monai_siamgap.labels.lines import now
from monai_siamgap.labels.readers import reader_key
from monai_siamgap.labels.readings import ReaderGrade, add_reading, read_readings
from monai_siamgap.labels.shown import KneeKey, add_shown, read_shown
from monai_siamgap.results.identity import stamp_of
from monai_siamgap.results.layout import READINGS, SHOWN

_FINAL = (
    "This blind reading of the random sample is final, since the model's answer could have been seen after it. "
    "For a second opinion, read under another name with --reader."
)
_SEEN = "You have been shown or have read this knee elsewhere, so it cannot be read blind; reload the page."


class ReadingLog:
    """A reader's lines in ``readings.csv`` and ``shown.csv``.

    A blind reading can be changed only in the run that made it, and until the model's answer is shown. A later change
    would either count as blind when it is not, or take just the disputed knees out of the random sample.
    """

    def __init__(self, folder: Path, reader: str) -> None:
        self._folder, self.reader = folder, reader
        self._own: dict[KneeKey, ReaderGrade] = {}
        self._shown: set[KneeKey] = set()
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._box_names: dict[str, str] = {}
        self._of_this_run: set[KneeKey] = set()

    def catch_up(self) -> None:
        """Take in what another process has added."""
        stamps = self._stamps_now()
        if stamps[READINGS] != self._stamps.get(READINGS):
            own = (it for it in read_readings(self._folder) if reader_key(it.reader) == reader_key(self.reader))
            self._own = {(it.film, it.knee): it for it in own}
        if stamps[SHOWN] != self._stamps.get(SHOWN):
            self._shown = read_shown(self._folder, self.reader)
        self._stamps = stamps

    @property
    def boxes(self) -> list[ReaderGrade]:
        """The readings of drawn boxes."""
        return [it for it in self._own.values() if it.box]

    def read_blind(self) -> set[str]:
        """By :func:`knee_id`, the knees that were read in a sample."""
        return {knee_id(*key) for key, it in self._own.items() if it.sampled == "1"}

    def seen(self) -> set[str]:
        """By :func:`knee_id`, those that cannot be read blind any more."""
        return {knee_id(*key) for key in {*self._shown, *self._own} if self._is_seen(key)}

    def can_be_blind(self, item: ReviewItem) -> bool:
        """Whether an item was read blind, or still can be."""
        reading = self.reading_of(item)
        return bool(reading and reading.sampled == "1") or not self._is_seen(self.key(item))

    def key(self, item: ReviewItem) -> KneeKey:
        """Its film and its knee."""
        return item.film.read_as, self._box_names.get(item.id, item.name)

    def reading_of(self, item: ReviewItem) -> ReaderGrade | None:
        """The reading that counts. A box that was drawn again has lost its reading to the new one."""
        reading = self._own.get(self.key(item))
        return reading if reading and reading.box == item.box_cell else None

    def verdict_of(self, item: ReviewItem) -> str:
        """Empty if it is unread."""
        return reading.verdict if (reading := self.reading_of(item)) else ""

    def is_final(self, item: ReviewItem) -> bool:
        """Whether the item was read blind, and that cannot be changed."""
        reading, key = self.reading_of(item), self.key(item)
        return bool(reading and reading.sampled == "1" and (key in self._shown or key not in self._of_this_run))

    def mark_shown(self, items: Iterable[ReviewItem]) -> None:
        """Put on record that the reader gets the model's answers. It is on disk when this returns."""
        keys = dict.fromkeys((it.film.read_as, str(it.index)) for it in items if it.is_knee and it.film.read_as)
        with self._writing():
            if new := [it for it in keys if it not in self._shown]:
                add_shown(self._folder, self.reader, new)
                self._shown.update(new)

    def write(self, item: ReviewItem, verdict: str | None, side: str, blind: bool) -> ReaderGrade | None:
        """Record a verdict, or with None only a side, on disk. Give what held before, for :meth:`restore`."""
        with self._writing():
            if item.box_cell and not self.reading_of(item):
                self._box_names[item.id] = name_for(item, read_readings(self._folder))
                side = side or item.knee.side
            key, is_final = self.key(item), self.is_final(item)
            earlier = self._own.get(key)
            held = earlier or ReaderGrade(self.reader, *key, "")
            if verdict is None:
                self._add(replace(held, side=side, time=now()))
                return earlier
            if is_final and verdict != held.verdict:
                raise UserError(_FINAL)
            if blind and not self.can_be_blind(item):
                raise UserError(_SEEN)
            cells = side or held.side, str(int(blind or is_final)), item.box_cell, item.probabilities_cell
            self._add(ReaderGrade(self.reader, *key, verdict, *cells))
            if blind and not is_final:
                self._of_this_run.add(key)
        return earlier

    def restore(self, item: ReviewItem, earlier: ReaderGrade | None) -> None:
        """Put back what held before a :meth:`write`, or nothing."""
        with self._writing():
            line = replace(earlier, time=now()) if earlier else ReaderGrade(self.reader, *self.key(item), "")
            if self.is_final(item) and (line.sampled, line.verdict) != ("1", self.verdict_of(item)):
                raise UserError(_FINAL)
            self._add(line)

    def _is_seen(self, key: KneeKey) -> bool:
        """Earlier releases kept no record of what they showed, so a reading outside a sample counts as one."""
        reading = self._own.get(key)
        return key in self._shown or bool(reading and reading.verdict and reading.sampled == "0")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """No answer may be shown between a check and its blind reading, and no two boxes may get one name."""
        with FileLock(self._folder / ".review.lock"):
            self.catch_up()
            yield
            self._stamps = self._stamps_now()

    def _stamps_now(self) -> dict[str, tuple[int, ...]]:
        return {name: stamp_of(self._folder / name) for name in (READINGS, SHOWN)}

    def _add(self, reading: ReaderGrade) -> None:
        add_reading(self._folder, reading)
        self._own.pop((reading.film, reading.knee), None)
        if reading.verdict or reading.side:
            self._own[reading.film, reading.knee] = reading

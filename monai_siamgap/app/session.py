"""What a reader may see and do, apart from how it reaches the browser."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from monai_siamgap.app.caliper_log import CaliperLog
from monai_siamgap.app.drawn import drawn_item
from monai_siamgap.app.film_cache import FilmCache, Picture
from monai_siamgap.app.following import JournalFollower
from monai_siamgap.app.items import ReviewItem, items_of
from monai_siamgap.app.queues import Queue, disagreements, sampled_knees, visits_together
from monai_siamgap.app.reading_log import ReadingLog
from monai_siamgap.errors import UserError
from monai_siamgap.labels.calipers import MARKER, MOVED, ReaderCaliper
from monai_siamgap.labels.draws import knee_id
from monai_siamgap.labels.readers import is_adjudicator
from monai_siamgap.labels.readings import ReaderGrade
from monai_siamgap.outputs.page import PageRow, overview, page_row, results_page
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.layout import PICTURES

# All that the page learns of a knee without its answer. A file's name is left out: its folder can be a grade.
_BLIND_FIELDS = ("key", "side", "size", "is_crop", *Box._fields)


class _Step(NamedTuple):
    """What a reader did to an ``item``: in ``words``, and how to ``take_back``."""

    item: ReviewItem
    words: str
    take_back: Callable[[], object]


class ReviewSession:
    """One reader at one results folder, whose results it leaves as they are. Any thread may use it.

    Whatever gives the model's answer for a knee first puts that on record.

    Args:
        folder: the results, in any format.
        reader: the name in ``readings.csv``.
        sample: how many random knees to read blind. Without it or the next three, every row comes with its answer.
        bundle: grades drawn boxes.
        pairs: read each knee's visits side by side.
        adjudicate: settle the knees on which readers disagree.
        hidden: list every row without its answer, and take no readings.
        labels, columns: a label table for ``pairs`` or ``adjudicate``, as for :func:`open_study`.

    Attributes:
        mode: ``queue``, ``sample``, ``pairs``, ``adjudicate`` or ``hidden``.
        notes: what the reader should know of the knees that are left out.
        token: tells the page of this reader, folder and mode from any other.
    """

    def __init__(
        self,
        folder: Path,
        reader: str,
        sample: int | None = None,
        bundle: Path | None = None,
        *,
        pairs: bool = False,
        adjudicate: bool = False,
        hidden: bool = False,
        labels: Path | None = None,
        columns: Sequence[str] = (),
    ) -> None:
        asked = {"sample": sample, "pairs": pairs, "adjudicate": adjudicate, "hidden": hidden}
        self.mode, *others = [name for name, it in asked.items() if it] or ["queue"]
        if others:
            raise UserError(f"--{self.mode} and --{others[0]} are different ways of reading; give one of them")
        if (labels or columns) and not (pairs or adjudicate):
            raise UserError("--labels and --column go only with --adjudicate or --pairs")
        if bundle and not (bundle / "configs").is_dir():
            raise UserError(f"{bundle} is no bundle; give the folder that has its configs and models")
        self.folder, self.reader, self.sample, self.hidden = folder, reader, sample, hidden
        self.token = hashlib.sha256(ascii((folder.resolve(), reader, self.mode)).encode()).hexdigest()[:16]
        self._journal, self._lock = JournalFollower(folder), threading.RLock()
        self.films, self._calipers = FilmCache(self.results), CaliperLog(folder, reader)
        self._bundle = bundle
        self._log = ReadingLog(folder, "consensus" if adjudicate and not is_adjudicator(reader) else reader)
        self._queue = self._queued(labels, columns)
        self._listed: list[ReviewItem] = []
        self._items: dict[str, ReviewItem] = {}
        self._told: dict[str, PageRow] = {}
        self._revealed: set[str] = set()
        self._history: list[_Step] = []
        self._is_rewritten = False
        self._catch_up()
        self.missing = sum(not it.digest and any(row.is_knee for row in items_of([it])) for it in self._journal.films)
        self.notes = list(self._queue.notes if self._queue else ())
        if self.missing:
            self.notes.append(f"Films that are gone or changed, and can be neither read nor sampled: {self.missing}.")

    def __len__(self) -> int:
        return len(self._listed)

    @property
    def results(self) -> ResultsFolder:
        """The folder."""
        return self._journal.results

    def item(self, name: str) -> ReviewItem:
        """The item of an id on the page."""
        with self._lock:
            if item := self._items.get(name):
                return item
        raise UserError("This knee is not among the results any more; reload the page.")

    def page(self) -> bytes:
        """The page, for the results and readings as they are now."""
        return results_page("review.html", self.results, self.page_data(), self.page_values(), __package__)

    def page_data(self) -> dict[str, Any]:
        """What the page's scripts get. ``sample`` says that the rows come without answers, in a fixed order."""
        with self._lock:
            self._catch_up()
            self._calipers.catch_up()
            drawn = defaultdict(list)
            for item in self._boxes_read():
                self._items[item.id] = item
                drawn[item.drawn_on].append(item)
            return {
                "rows": self._rows(it for item in self._offered() for it in (item, *drawn[item.id])),
                "session": self.token,
                "mode": self.mode,
                "sample": self.mode != "queue",
                "reader": self.reader,
            }

    def page_values(self) -> dict[str, Any]:
        """What the page's template gets."""
        with self._lock:
            return overview(self._journal.films) if self.mode == "queue" else {}

    def new_rows(self, known: int) -> list[PageRow]:
        """The rows after the first ``known``, drawn boxes apart; or all, if the journal has been written anew."""
        with self._lock:
            self._catch_up()
            known, self._is_rewritten = 0 if self._is_rewritten else known, False
            return self._rows(self._listed[known:])

    def mark_all_shown(self) -> None:
        """Before the reader gets a table or a report of all knees."""
        with self._lock:
            self._catch_up()
            self._log.mark_shown(items_of(self._journal.films))

    def progress(self) -> tuple[int, int]:
        """How many knees of the queue or the sample have been read, and how many it has."""
        with self._lock:
            self._catch_up()
            queued = [it for it in self._offered() if self._is_queued(it)]
            boxed = {it.film for it in self._log.boxes if self.mode == "queue"}
            done = [it for it in queued if self._log.verdict_of(it) or (it.knee.reason and it.film.read_as in boxed)]
            return len(done), len(queued)

    def picture(self, name: str, kind: str) -> Picture:
        """See :meth:`FilmCache.picture`. A visit comes only as its knee, since its film may bear a date."""
        item = self.item(name)
        if self.mode != "pairs":
            return self.films.picture(item, kind)
        greys, facts = self.films.picture(item, "knee")
        with self._lock:
            self._calipers.catch_up()
        column = self._calipers.column_mm(
            item, self.results.request.measurements, self.films.open(item.film).film.aspect
        )
        facts = {name: facts[name] for name in ("width", "height", "shape", "window")}
        return Picture(greys, facts | {"mm": column and item.knee.box and column * item.knee.box.width})

    def map_of(self, name: str) -> Path | None:
        """The report's Grad-CAM picture of an item, if there is one and it may be shown."""
        with self._lock:
            item = self.item(name)
            path = self.folder / PICTURES / f"{item.film.key}-{item.name}-map.jpg"
            if self._is_blind(item) or not path.is_file():
                return None
            self._log.mark_shown([item])
            return path

    def read(self, name: str, verdict: str | None, side: str = "", replaces: str | None = None) -> list[PageRow]:
        """Record a reading, or with None only a side. Like the other actions, it gives the rows that have changed.

        With ``replaces``, the verdict that the page shows, a reading that the page does not know of is kept.
        """
        item = self._readable(name)
        with self._lock:
            if replaces not in (None, self._log.verdict_of(item)):
                raise UserError("Your reading of this knee has been changed in another tab; reload this page.")
            if verdict is None and item.box_cell and not self._log.verdict_of(item):
                raise UserError("Give your grade for this box first.")
            earlier = self._log.write(item, verdict, side, blind=bool(self.sample and not item.drawn_on))
            words = f"the side {side}" if verdict is None else f"KL-{verdict}" if verdict.isdigit() else f"“{verdict}”"
            self._history.append(_Step(item, words, partial(self._log.restore, item, earlier)))
            return self._with_related(item)

    def undo(self) -> list[PageRow]:
        """Take back this run's last step. The first row says which that was, as ``undone``."""
        with self._lock:
            if not self._history:
                raise UserError("There is nothing to undo.")
            item, words, take_back = self._history[-1]
            try:
                take_back()
            except UserError:  # it is final; after a fault of the disk's, the step stays
                self._history.pop()
                raise
            self._history.pop()
            first, *others = self._with_related(item)
            return [first | {"undone": words}, *others]

    def reveal(self, name: str) -> list[PageRow]:
        """Show the model's answer for a sampled knee that has been read, which makes that reading final."""
        with self._lock:
            if not self.sample:
                raise UserError("The model's answers are not shown here.")
            if not self._log.verdict_of(item := self.item(name)):
                raise UserError("Read this knee first.")
            self._log.mark_shown([item])
            self._revealed.add(name)
            return self._rows([item])

    def draw(self, name: str, box: Box) -> list[PageRow]:
        """Grade a box on a refused film, as a new row. It takes the place of those that were drawn and not read."""
        source = self._readable(self.item(name).drawn_on or name)
        if any(self._is_blind(it) for it in self._listed if it.film.digest == source.film.digest):
            raise UserError("A box gets the model's answer, so first finish this film's knees in the sample.")
        if not source.knee.reason:
            raise UserError("A box can be drawn only on a film that the page shows as refused.")
        item = self._grade_box(source, self.films, box)
        with self._lock:
            self._log.mark_shown(items_of([source.film]))  # the box may lie on any of them
            boxes = [it for it in self._items.values() if it.drawn_on == source.id and it.id != item.id]
            unread = [self._items.pop(it.id) for it in boxes if not self._log.verdict_of(it)]
            self._history = [it for it in self._history if it.item not in unread]
            if self._items.setdefault(item.id, item) is item:
                self._history.append(_Step(item, "the box", partial(self._items.pop, item.id, None)))
            return self._rows([self._items[item.id], *unread])

    def discard(self, name: str) -> list[PageRow]:
        """Remove a drawn box, and take its reading back."""
        with self._lock:
            item = self.item(name)
            if not item.drawn_on or self._is_blind(item):
                raise UserError("Only a box that you drew can be removed.")
            if earlier := self._log.reading_of(item):
                self._log.restore(item, None)

            def bring_back() -> None:
                if earlier:
                    self._log.restore(item, earlier)
                self._items[name] = item

            self._history.append(_Step(self._items.pop(name), "the removal of the box", bring_back))
            return self._rows([item])

    def measure(
        self, name: str, action: str, measurement: str = "", part: str = "", ends: Sequence[float] = (), mm: float = 0
    ) -> list[PageRow]:
        """Move, reject or reset a caliper, or measure a marker. The arguments are those of :class:`ReaderCaliper`."""
        item = self._readable(name)
        if self._is_blind(item):
            raise UserError("The calipers come with the model's answer.")
        line = ReaderCaliper(self.reader, item.film.read_as, item.name, measurement, part, action)
        if action in (MOVED, MARKER):
            film = self.films.open(item.film).film
            if len(ends) != 4 or not all(0 <= it <= film.pixels.shape[1 - at % 2] for at, it in enumerate(ends)):
                raise UserError("Both ends must lie on the film.")
            line = replace(line, ends=" ".join(f"{it:.2f}" for it in ends), aspect=f"{film.aspect:.6g}")
        if action == MARKER:
            line = replace(line, knee="", measurement="", part="", mm=f"{mm:g}")
        with self._lock:
            earlier = self._calipers.write(item, line, self.results.request.measurements)
            words = "the marker" if action == MARKER else f"the change to the {part} caliper"
            self._history.append(_Step(item, words, partial(self._calipers.restore, earlier)))
            return self._with_related(item)

    @cached_property
    def _grade_box(self) -> Callable[[ReviewItem, FilmCache, Box], ReviewItem]:
        from monai_siamgap.app.box_grader import BoxGrader

        return BoxGrader(self._bundle, self.results.request.model)

    def _queued(self, labels: Path | None, columns: Sequence[str]) -> Queue | None:
        self._log.catch_up()
        if self.sample:
            return sampled_knees(self.results, self.sample, self._log.seen(), self._log.read_blind())
        if self.mode == "pairs":
            return visits_together(self.results, self._log.read_blind(), labels, columns)
        return disagreements(self.results, self._log.reader, labels, columns) if self.mode == "adjudicate" else None

    def _readable(self, name: str) -> ReviewItem:
        """An item that is still in the journal, and whose film is still as it was graded."""
        if self.hidden:
            raise UserError("Choose first whether to read a blind sample or to see the model's answers.")
        with self._lock:
            self._catch_up()
            item = self.item(name)
        if not item.is_knee:
            raise UserError("This file could not be read, so it has no knee to grade.")
        self.films.path_of(item.film)
        return item

    def _offered(self) -> list[ReviewItem]:
        return [it for it in self._listed if not self.sample or self._log.can_be_blind(it)]

    def _is_queued(self, item: ReviewItem) -> bool:
        return item.id in self._told and not self.hidden if self.mode != "queue" else item.needs_a_look

    def _is_blind(self, item: ReviewItem) -> bool:
        return self.mode != "queue" and self._revealed.isdisjoint((item.id, item.drawn_on))

    def _rows(self, items: Iterable[ReviewItem]) -> list[PageRow]:
        """The only way by which a row leaves the session."""
        items = list(items)
        if answered := [it for it in items if not self._is_blind(it)]:
            self._log.mark_shown(answered)
        return [self._row(it) if it.id in self._items else _removed(it) for it in items]

    def _row(self, item: ReviewItem) -> PageRow:
        if self._is_blind(item):
            whole = page_row(item.film, item.index, item.knee, ())
            fields = ("side",) if self.mode == "pairs" else _BLIND_FIELDS
            row = {name: whole[name] for name in fields} | {"blind": True} | self._told[item.id]
        else:
            row = self._calipers.row_of(item, () if item.drawn_on else self.results.request.measurements)
            row |= {"has_map": bool(item.film.size and not item.knee.reason and not item.drawn_on)}
            if item.drawn_on:
                row |= {"drawn_on": item.drawn_on, "remark": item.remark, "is_crop": False, "second_look": 0}
        row |= {"id": item.id, "is_knee": item.is_knee, "queued": self._is_queued(item)}
        if (reading := self._log.reading_of(item)) and reading.side:
            row |= {"side": reading.side, "side_source": "you"}
        return row | {"verdict": reading.verdict if reading else ""}

    def _with_related(self, item: ReviewItem) -> list[PageRow]:
        """Its row, and those of its film and of that film's copies."""
        same = (it for it in self._items.values() if it.film.read_as == item.film.read_as and it.id != item.id)
        return self._rows([self._items.get(item.id, item), *same])

    def _catch_up(self) -> None:
        """Follow the journal, and readings that were made elsewhere."""
        self._log.catch_up()
        had, kept = len(self._journal.films), self._journal.catch_up()
        if kept == had == len(self._journal.films):
            return
        if self._queue:
            queued = list(self._queued_items(self._queue))
            self._listed, self._told = [it for it, _ in queued], {it.id: told for it, told in queued}
        else:
            self._listed = (self._listed if kept else []) + items_of(self._journal.films[kept:])
            self._told = {it.id: {"file": f"Knee {at}"} for at, it in enumerate(self._listed, 1) if self.hidden}
        listed_items = {it.id: it for it in self._listed}
        self._items = listed_items | {name: it for name, it in self._items.items() if it.drawn_on in listed_items}
        self._is_rewritten |= kept < had

    def _queued_items(self, queue: Queue) -> Iterator[tuple[ReviewItem, PageRow]]:
        by_id = {knee_id(it.film.read_as, it.name): it for it in items_of(self._journal.films)}
        for knee, told in queue.knees.items():
            item = by_id.get(knee)
            if (reading := queue.boxes.get(knee)) and (source := by_id.get(knee_id(reading.film, 0))):
                item = self._box_item(source, reading)
            if item:
                yield item, told

    def _boxes_read(self) -> Iterator[ReviewItem]:
        """The items of the boxes that the reader has drawn and read."""
        refused = {it.film.read_as: it for it in self._listed if it.knee.reason and not self._is_blind(it)}
        for reading in self._log.boxes:
            if (source := refused.get(reading.film)) and (item := self._box_item(source, reading)):
                yield item

    def _box_item(self, source: ReviewItem, reading: ReaderGrade) -> ReviewItem | None:
        """None if the film is gone."""
        assert reading.drawn_box
        with suppress(UserError):
            knee = KneeRecord(box=self.films.from_tags(source.film, reading.drawn_box))
            cells = {"box_cell": reading.box, "probabilities_cell": reading.probabilities}
            return drawn_item(source, reading.on(knee, self.results.request.model.grades), reading.knee, **cells)
        return None


def _removed(item: ReviewItem) -> PageRow:
    return {"id": item.id, "removed": True, "drawn_on": item.drawn_on}

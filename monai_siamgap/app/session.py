"""What a reader may see and do, apart from how it reaches the browser."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from monai_siamgap.app.drawn import BoxGrader, drawn_item
from monai_siamgap.app.film_cache import FilmCache
from monai_siamgap.app.items import ReviewItem, items_of, sampled_ids
from monai_siamgap.app.reading_log import ReadingLog
from monai_siamgap.errors import UserError
from monai_siamgap.labels.draws import knee_id
from monai_siamgap.outputs.page import PageRow, overview, page_row, results_page
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.identity import stamp_of
from monai_siamgap.results.layout import PICTURES

# All that the page learns of a knee before it is read. A file's name is left out: its folder can be a grade.
_BLIND_FIELDS = ("id", "key", "side", "size", "is_crop", "is_knee", *Box._fields)


class ReviewSession:
    """One reader at one results folder, to which only readings and draws are written. Any thread may use it.

    Args:
        folder: the results, in any format.
        reader: the name in ``readings.csv``.
        sample: how many random knees to read blind. Without it, every row is offered with its answer.
        bundle: grades drawn boxes.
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
    ) -> None:
        self.hidden, self.notes = hidden, []
        self.results = ResultsFolder(folder)
        self.folder, self.sample, self.films = folder, sample, FilmCache(self.results)
        self.token = hashlib.sha256(ascii((folder.resolve(), reader, bool(sample))).encode()).hexdigest()[:16]
        self._log, self._lock = ReadingLog(folder, reader), threading.RLock()
        self._stamp: tuple[int, ...] = ()
        self._drawn = sampled_ids(self.results, sample) if sample else []
        self._catch_up()
        self._grade_box = BoxGrader(bundle, self.results.request.model)

    def __len__(self) -> int:
        return len(self._listed)

    def item(self, name: str) -> ReviewItem:
        """The item of an id on the page."""
        if item := self._items.get(name):
            return item
        raise UserError("This knee is not among the results any more; reload the page.")

    def page(self) -> bytes:
        return results_page("review.html", self.results, self.page_data(), self.page_values(), __package__)

    def page_values(self):
        return {} if self.sample or self.hidden else overview(self._records)

    def new_rows(self, known):
        return self.page_data()["rows"][known:]

    def mark_all_shown(self):
        pass

    def progress(self):
        return 0, len(self)

    def picture(self, name, kind):
        return self.films.picture(self.item(name), kind)

    def page_data(self):
        with self._lock:
            self._catch_up()
            drawn = defaultdict(list)
            for item in self._boxes_read():
                self._items[item.id] = item
                drawn[item.drawn_on].append(item)
            rows = [self._shown(it) for item in self._listed for it in (item, *drawn[item.id])]
            return {"rows": rows, "session": self.token, "sample": bool(self.sample or self.hidden), "reader": self._log.reader}

    def read(self, name: str, verdict: str, side: str = "") -> list[PageRow]:
        """Record a reading. Like the other actions, it gives the rows that have changed."""
        item = self.item(name)
        if not item.is_knee:
            raise UserError("This file could not be read, so it has no knee to grade.")
        self.films.path_of(item.film)
        with self._lock:
            self._log.write(item, verdict, side, blind=name in self._numbers)
            return self._with_copies(item)

    def undo(self) -> list[PageRow]:
        with self._lock:
            return self._with_copies(self._log.undo())

    def reveal(self, name: str) -> list[PageRow]:
        """Show the model's answer for a knee that has been read, which makes that reading final."""
        with self._lock:
            reading = self._log.reading_of(item := self.item(name))
            if not reading or (self._is_blind(item) and reading.sampled != "1"):
                raise UserError("Read this knee first.")
            self._log.make_final(item)
            return [self._shown(item)]

    def draw(self, name: str, box: Box) -> list[PageRow]:
        """Grade a box on a refused film, as a new row."""
        source = self.item(self.item(name).drawn_on or name)
        if any(self._is_blind(it) for it in self._listed if it.film.digest == source.film.digest):
            raise UserError("A box gets the model's answer, so first finish this film's knees in the sample.")
        if not source.knee.reason:
            raise UserError("A box can be drawn only on a film that the page shows as refused.")
        item = self._grade_box(source, self.films.open(source.film), box)
        with self._lock:
            return [self._shown(self._items.setdefault(item.id, item))]

    def map_of(self, name: str) -> Path | None:
        """The report's Grad-CAM picture of an item, if there is one and it may be shown."""
        item = self.item(name)
        path = self.folder / PICTURES / f"{item.film.key}-{item.name}-map.jpg"
        return path if not self._is_blind(item) and path.is_file() else None

    def _is_blind(self, item: ReviewItem) -> bool:
        return item.id in self._numbers and not self._log.is_final(item)

    def _shown(self, item: ReviewItem) -> PageRow:
        reading = self._log.reading_of(item)
        row = page_row(item.film, item.index, item.knee, self.results.request.measurements)
        row |= {"id": item.id, "is_knee": item.is_knee}
        if self._is_blind(item):
            row = {name: row[name] for name in _BLIND_FIELDS} | {
                "blind": True,
                "file": f"Knee {self._numbers[item.id]}",
            }
            reading = reading if reading and reading.sampled == "1" else None  # it is asked again, and blind
        elif item.drawn_on:
            row |= {"drawn_on": item.drawn_on, "remark": item.remark, "is_crop": False, "second_look": 0}
        else:
            row |= {"has_map": bool(item.film.size and not item.knee.reason)}
        if reading and reading.side:
            row |= {"side": reading.side, "side_source": "you"}
        return row | {"verdict": reading.verdict if reading else ""}

    def _with_copies(self, item: ReviewItem) -> list[PageRow]:
        key = self._log.key(item)
        same = (it for it in self._items.values() if self._log.key(it) == key and it.id != item.id)
        return [self._shown(it) for it in (item, *same)]

    def _catch_up(self) -> None:
        """Follow a rerun of ``predict``, and readings that were made elsewhere."""
        if (stamp := stamp_of(self.results.journal)) != self._stamp:
            self.results = ResultsFolder(self.folder)
            self._records = self.results.films()
            items = items_of(self._records)
            self.missing = len({it.film.key for it in items if it.is_knee and not it.film.digest})
            by_id = {knee_id(it.film.read_as, it.name): it for it in items}
            self._listed = [by_id[it] for it in self._drawn if it in by_id] if self.sample else items
            self._numbers = {it.id: number for number, it in enumerate(self._listed, 1) if self.sample or self.hidden}
            self._items, self._stamp = {it.id: it for it in self._listed}, stamp
        self._log.catch_up()

    def _boxes_read(self) -> Iterator[ReviewItem]:
        """The items of the boxes that the reader has drawn and read."""
        refused = {it.film.read_as: it for it in self._listed if it.knee.reason and not self._is_blind(it)}
        for reading in self._log.catch_up():
            if (box := reading.drawn_box) and (source := refused.get(reading.film)):
                with suppress(UserError):  # its film is gone, and the refused row says so
                    knee = KneeRecord(box=self.films.from_tags(source.film, box))
                    knee = reading.on(knee, self.results.request.model.grades)
                    cells = {"box_cell": reading.box, "probabilities_cell": reading.probabilities}
                    yield drawn_item(source, knee, reading.knee, **cells)

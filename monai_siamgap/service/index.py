"""Finding one record of a journal that keeps growing, without holding the others in memory."""

from contextlib import suppress

from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.journal import film_line, parse_film, read_films
from monai_siamgap.service.database import Database


class Index:
    """The store's records, by their keys, their images and the keys of the versions that they replaced.

    The journal is the record, and the index follows it. The folder must be open for writing.
    """

    def __init__(self, results: ResultsFolder, database: Database) -> None:
        self._results, self._sql, self._is_behind = results, database, True
        with suppress(OSError):  # a service must start on a full disk, to free it
            self._catch_up()

    def __len__(self) -> int:
        return self._sql.value("SELECT count(*) FROM films")

    def find(self, alias: str) -> list[FilmRecord]:
        """The records that go by a name."""
        self._catch_up()
        rows = self._sql("SELECT record FROM aliases JOIN films USING (key) WHERE alias = ?", alias)
        return [parse_film(line) for (line,) in rows]

    def get(self, alias: str) -> FilmRecord | None:
        """The record of a key or an image, if there is one."""
        return next(iter(self.find(alias)), None)

    def put(self, film: FilmRecord, instead_of: FilmRecord | None = None) -> None:
        """Write a record into the results folder, and note it."""
        self._catch_up()
        self._is_behind = True
        if instead_of:
            self._results.exchange(instead_of, film)
        else:
            self._results.add(film, sync=True)
        with self._sql.transaction():
            self._sql("DELETE FROM films WHERE key = ?", instead_of and instead_of.key)
            self._note(film)
        self._is_behind = False

    def _catch_up(self) -> None:
        if not self._is_behind:
            return
        stale = {key for (key,) in self._sql("SELECT key FROM films")}
        with self._sql.transaction():
            for film in read_films(self._results.journal):
                if film.key not in stale:
                    self._note(film)
                stale.discard(film.key)
            for key in stale:
                self._sql("DELETE FROM films WHERE key = ?", key)
        self._is_behind = False

    def _note(self, film: FilmRecord) -> None:
        self._sql("REPLACE INTO films VALUES (?, ?)", film.key, film_line(film))
        for alias in filter(None, (film.key, film.image, *(it.key for it in film.replaced))):
            self._sql("REPLACE INTO aliases VALUES (?, ?)", alias, film.key)

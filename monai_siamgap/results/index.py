"""Finding one record of a journal that keeps growing, without holding the others in memory."""

from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results.folder import ResultsFolder
from monai_siamgap.results.journal import parse_film


class Index:
    """Where each record's line starts, by its ``key`` and its ``image``. The folder must be open for writing."""

    def __init__(self, results: ResultsFolder) -> None:
        self._journal = results.journal
        self._starts: dict[str, int] = {}
        self._count = 0
        with self._journal.open("rb") as stream:
            self._end = len(stream.readline())
        self.catch_up()

    def __len__(self) -> int:
        return self._count

    def catch_up(self) -> None:
        """Take in the records that were added since the last call."""
        with self._journal.open("rb") as stream:
            stream.seek(self._end)
            for line in stream:
                film = parse_film(line)
                self._starts |= {name: self._end for name in (film.key, film.image) if name}
                self._end += len(line)
                self._count += 1

    def get(self, name: str) -> FilmRecord | None:
        """The record with this key or image, if there is one."""
        if name not in self._starts:
            return None
        with self._journal.open("rb") as stream:
            stream.seek(self._starts[name])
            return parse_film(stream.readline())

"""The films of a results folder whose journal grows, or is written anew, while it is open."""

from pathlib import Path

from monai_siamgap.records.films import FilmRecord
from monai_siamgap.release import FORMAT
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.identity import stamp_of
from monai_siamgap.results.journal import parse_film, read_request
from monai_siamgap.results.migration import identify


class JournalFollower:
    """Reads only what the journal has gained.

    Attributes:
        results, films: as of the last :meth:`catch_up`.
    """

    def __init__(self, folder: Path) -> None:
        self.results = ResultsFolder(folder)
        self.films: list[FilmRecord] = []
        self._stamp: tuple[int, ...] = ()
        self._end, self._last_line = 0, b""

    def catch_up(self) -> int:
        """Bring the ``films`` up to date, and give how many of the earlier ones still stand: all, or none."""
        journal, kept = self.results.journal, len(self.films)
        if (stamp := stamp_of(journal)) == self._stamp:
            return kept
        self.results = ResultsFolder(self.results.path)
        if read_request(journal)[1] != FORMAT:
            self.films, self._stamp, self._end = self.results.films(), stamp, 0
            return 0
        with journal.open("rb") as stream:
            stream.seek(max(self._end - len(self._last_line), 0))
            if not (self._end and stamp[3:] == self._stamp[3:] and stream.readline() == self._last_line):
                stream.seek(0)
                self.films, self._last_line, kept = [], stream.readline(), 0
                self._end = stream.tell()
            for line in stream:
                if not line.endswith(b"\n"):
                    break
                self.films.append(identify(parse_film(line), self.results.path, FORMAT, is_strict=False))
                self._end, self._last_line = self._end + len(line), line
        self._stamp = stamp
        return kept

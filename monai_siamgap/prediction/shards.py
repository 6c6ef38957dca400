"""The finished shards of one cohort, read as a whole. Their folders are never written to."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import cycle
from pathlib import Path

from monai_siamgap.errors import UserError
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.request import Request


class Shards:
    """All N output folders of ``--shard K/N``, in any order.

    Raises:
        UserError: if a shard is missing, unfinished or of another cohort.
    """

    def __init__(self, folders: Sequence[Path]) -> None:
        shards = list(map(ResultsFolder, folders))
        for shard in shards:
            if not shard.cohort():
                raise UserError(f"{shard.path} holds no finished shard; run its command to the end")
        self._shards = sorted(shards, key=lambda shard: shard.request.shard)
        found = [shard.request.shard for shard in self._shards]
        if found != [(number, len(folders)) for number in range(1, len(folders) + 1)]:
            raise UserError(f"give each of the N shards once, not {', '.join(f'{k}/{n}' for k, n in found)}")
        requests = [replace(shard.request, shard=(1, 1)) for shard in self._shards]
        self.request = reduce(Request.after, requests)
        if any(self.request.difference(request) for request in requests):
            raise UserError("the shards differ in their inputs, model or options")
        self.cohort, *others = (shard.cohort() for shard in self._shards)
        if any(other != self.cohort for other in others):
            raise UserError("the input's files changed between the shards; run each shard's command again to catch up")
        self.not_images = sorted(file for shard in self._shards for file in shard.not_images())

    def copy_into(self, results: ResultsFolder) -> None:
        """Make a folder, which may hold an earlier merge, follow the shards."""
        wanted, held = self._films(), results.stored_films()
        same = {it.key for it in held if it.key in wanted and _is_same(it, wanted[it.key][1])}
        arrived = {film.digest for key, (_, film) in wanted.items() if key not in same}
        # Rows that no shard knows of were added by predict, unless their file has been renamed since.
        same |= {it.key for it in held if it.digest and it.digest not in arrived} - wanted.keys() - set(self.cohort)
        if len(same) < len(held):
            results.keep_only([film for film in held if film.key in same])
        results.add_from(source for key, source in wanted.items() if key not in same)

    def _films(self) -> dict[str, tuple[ResultsFolder, FilmRecord]]:
        """By key, each file's record in the shard that now has it; then those of files that are gone."""
        films = {shard: {film.key: film for film in shard.stored_films()} for shard in self._shards}
        owners = dict(zip(self.cohort, cycle(self._shards)))
        for shard in self._shards:
            for key in films[shard]:
                owners.setdefault(key, shard)
        return {key: (shard, films[shard][key]) for key, shard in owners.items() if key in films[shard]}


def _is_same(one: FilmRecord, other: FilmRecord) -> bool:
    return (one.digest, one.knees) == (other.digest, other.knees)

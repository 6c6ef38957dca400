"""Which knee a row of a label table grades. Where that would be a guess, none."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from monai_siamgap.errors import ReasonCode
from monai_siamgap.labels.matching import Match
from monai_siamgap.labels.tables import Row
from monai_siamgap.labels.visits import visit_key
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import KneeRecord, SideSource

# The reason codes of films that show no knee from the front, and so were never given a KL grade.
_NOT_FRONTAL = {ReasonCode.NO_KNEE, ReasonCode.VIEW}
_REMEDY = "give the table a date column, or a file column with the graded films' paths"


@dataclass(frozen=True)
class MatchedKnee:
    """A knee on a film that has rows.

    Attributes:
        film, knee: their records.
        match: the film's rows.
        crop: where its crop was saved, if a row fits it.
    """

    film: FilmRecord
    knee: KneeRecord
    match: Match
    crop: Path | None = None

    @property
    def side(self) -> str:
        """Empty if only its anatomy tells: a mirrored film would then take the other knee's row."""
        return "" if self.knee.side_source == SideSource.ANATOMY else self.knee.side

    def own_rows(self) -> tuple[list[Row], str]:
        """The rows that may grade this knee, and what to say if there are none."""
        rows = self.match.rows
        if self.knee.reason or not rows:
            return [], self.knee.reason or self.match.why
        is_only_choice = len(self.film.knees) == 1 and len({row.side for row in rows}) == 1
        if self.side:
            own = [row for row in rows if row.side == self.side or (is_only_choice and not row.side)]
            why = f"no graded row for the {self.side} knee"
        else:
            # A patient's one graded knee need not be the one on this film.
            own = rows if is_only_choice and (rows[0]["file"] or not rows[0].side) else []
            why = "the side is unknown; end the file's name in _right or _left"
        if len({(row.grade, visit_key(row)) for row in own}) > 1:
            return [], "several visits or grades fit this knee; give the table a file column"
        return own, why

    def rivals(self, other: Self, row: Row) -> bool:
        """Whether a row that fits ``other`` may as well have been written for this knee."""
        if self.match is other.match or (row.side and self.side and row.side != self.side):
            return False
        if row.where in other.match.confirmed:
            if row.where not in self.match.confirmed:
                return False
            same_visit: bool | None = True
        else:
            same_visit = self.match.visit.is_same(other.match.visit)
        if self.knee.reason_code in _NOT_FRONTAL or (self.knee.reason and self.match.visit.names_other_view):
            return same_visit is False
        may_be_other_knee = not (row.side or row["file"] or (self.side and self.side == other.side))
        return not same_visit or may_be_other_knee


def pair(knees: list[MatchedKnee]) -> tuple[list[tuple[MatchedKnee, list[Row]]], list[tuple[str, str]]]:
    """The knees that have rows of their own, with those rows; and the other knees' files, with the reason."""
    left_out = []
    claims: dict[str, list[tuple[MatchedKnee, list[Row]]]] = defaultdict(list)
    concerned = defaultdict(list)
    for knee in knees:
        for row in knee.match.named:
            concerned[row.where].append(knee)
        own, why = knee.own_rows()
        if own:
            claims[own[0].where].append((knee, own))
        else:
            left_out.append((knee.film.file, why))
    pairs = []
    for where, claimed in claims.items():
        best = [knee for knee, _ in claimed if where in knee.match.confirmed] or [knee for knee, _ in claimed]
        for knee, own in claimed:
            if len(best) > 1:
                why = f"{where} fits {len(best)} knees; {_REMEDY}"
            elif rival := next((it for it in concerned[where] if it.rivals(knee, own[0])), None):
                why = f"{where} may be the grade of another visit or knee, that of {rival.film.file}; {_REMEDY}"
            elif knee is not best[0]:
                why = f"{where} is the grade of {best[0].film.file}"
            else:
                pairs.append((knee, own))
                continue
            left_out.append((knee.film.file, why))
    return pairs, left_out

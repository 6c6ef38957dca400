"""Dates as people type them in tables and in the names of files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

from dateutil import parser

from monai_siamgap.errors import UserError

_DAY_FIRST, _MONTH_FIRST = "day first", "month first"
_TIME = re.compile(r"(,? +|T)(\d\d?:\d\d|\d\d\.\d\d\.\d\d$|\d{6}).*", re.I)
_YEAR_FIRST = re.compile(r"((?:19|20)\d\d)(?:(\d\d)(\d\d)(?:\d{6})?(?:\.\d+)?|[-/._ ]+(\d\d?)[-/._ ]+(\d\d?)\.?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/._ ]) ?(\d\d?)\2 ?(\d\d|(?:19|20)\d\d)\.?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_EXCEL_DAYS, _EXCEL_EPOCH = range(29221, 54789), date(1899, 12, 30)  # 1980 to 2049
_YEAR = r"(?:19|20)\d\d"
DATE_IN_NAME = re.compile(
    rf"(?<!\d)(?:{_YEAR}\d{{4}}(?:\d{{6}})?|{_YEAR}([-/._ ])\d\d\1\d\d|\d\d?([-._])\d\d?\2{_YEAR}"
    rf"|\d\d?[-_ ]?{_MONTH}[-_ ]?{_YEAR}|(?<![a-z]){_MONTH}[-_ ]\d\d?,?[-_ ]{_YEAR})(?!\d)",
    re.I,
)


def readings(text: str) -> dict[str, date]:
    """What a text may mean: nothing, a date under ``""``, or a date for each order of day and month that fits."""
    text = _TIME.sub("", " ".join(text.split()))
    found = {}
    with suppress(ValueError, OverflowError):
        if match := _YEAR_FIRST.fullmatch(text):
            found[""] = date(*(int(number) for number in match.groups() if number))
        elif match := _YEAR_LAST.fullmatch(text):
            for order, pattern in ((_DAY_FIRST, "%d %m "), (_MONTH_FIRST, "%m %d ")):
                with suppress(ValueError):
                    year = "%y" if len(match[4]) == 2 else "%Y"
                    found[order] = datetime.strptime(" ".join(match.group(1, 3, 4)), pattern + year).date()
            if len(match[4]) == 2:  # a film of the future had its year first
                found = {order: day for order, day in found.items() if day <= date.today()}
        elif re.fullmatch(r"\d{5}(\.\d+)?", text) and int(text[:5]) in _EXCEL_DAYS:
            found[""] = _EXCEL_EPOCH + timedelta(int(text[:5]))
        elif re.search(_MONTH, text, re.I) and len(re.findall(r"\d+", text)) == 2:
            # dateutil fills in what a text lacks, so a whole date is one that no default changes.
            words = text.replace("_", " ")
            one, other = (parser.parse(words, default=datetime(2000 + n, n, n)).date() for n in (1, 3))
            found = {"": one} if one == other else {}
    return found


def read_dates(cells: Sequence[tuple[str, str]], header: str) -> list[date]:
    """The dates of a column's cells, each given as its place and its text.

    Whether the day or the month comes first is told by the header (``date (dd/mm/yyyy)``), or else by the cells
    with the same separator that can be read only one way.

    Raises:
        UserError: if a cell is no date, or could be two.
    """
    options = [readings(text) for _, text in cells]
    shown: dict[str, set[str]] = defaultdict(set)
    for (_, text), found in zip(cells, options, strict=True):
        if len(found) == 1 and "" not in found:
            shown[_separator(text)].update(found)
    stated = {_DAY_FIRST} if re.search(r"dd\W?mm+\W?yy", header, re.I) else set()
    stated |= {_MONTH_FIRST} if re.search(r"mm\W?dd\W?yy", header, re.I) else set()
    dates = []
    for (where, text), found in zip(cells, options, strict=True):
        if not found:
            raise UserError(f"{where}: {text!r} in the column {header!r} is no date; write it as YYYY-MM-DD")
        orders = stated | shown[_separator(text)]
        days = sorted(set(found.values()))
        if len(days) > 1 and len(orders) != 1:
            raise UserError(
                f"{where}: the date {text!r} could be {days[0]} or {days[1]}; write the column's dates as YYYY-MM-DD"
                + ("" if orders else ", or name the column 'date (dd/mm/yyyy)' or 'date (mm/dd/yyyy)'")
            )
        dates.append(days[0] if len(days) == 1 else found[orders.pop()])
    return dates


def dates_in_name(name: str) -> set[date]:
    """What the last date in a path may mean. An earlier one is more likely the day of an export."""
    found = [days for match in DATE_IN_NAME.finditer(name) if (days := readings(match[0]))]
    return set(found[-1].values()) if found else set()


def _separator(text: str) -> str:
    return text.lstrip("0123456789")[:1]

"""The page that the report and review share: its rows, its overview and its templates."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader
from PIL import Image

from monai_siamgap import __version__
from monai_siamgap.errors import ReasonCode
from monai_siamgap.grades import KL_NAMES
from monai_siamgap.inference.finding import SURE_FROM
from monai_siamgap.outputs.drawing import tint
from monai_siamgap.outputs.width_remarks import REMARKS, remark_key
from monai_siamgap.results.journal import Entry
from monai_siamgap.results.layout import JOURNAL, NOT_IMAGES
from monai_siamgap.transforms import CROP_SIZE

Row = dict[str, Any]
"""A row of ``predictions.csv``, with what the page needs to show it."""

_LABELS = {
    ReasonCode.NO_KNEE: "no knee",
    ReasonCode.SECOND_KNEE: "not found",
    ReasonCode.VIEW: "not frontal",
    ReasonCode.MODALITY: "no radiograph",
    ReasonCode.UNREADABLE: "cannot open",
    ReasonCode.EMPTY: "empty file",
}
_SIZE = re.compile(r" \(\d+ × \d+ px\)")


def page_rows(entry: Entry) -> list[Row]:
    """An entry's rows. A refused one has a ``label``: its reason in a word or two.

    A graded one has its ``outline`` or None, and the ``basis`` of its widths in ``REMARKS``, unless the entry is older.
    """
    key, size = entry["key"], entry.get("size")
    film = {"key": key, "size": size, "unwritten": entry.get("unwritten", []), "is_crop": entry.get("is_crop", False)}
    rows = []
    for index, row in enumerate(entry["rows"]):
        label = _LABELS.get(row["reason_code"], row["reason_code"].replace("_", " "))
        rows.append(row | film | {"id": f"{key}-{index}", "index": index, "label": label})
        if size and [row["x0"], row["y0"], row["x1"], row["y1"]] == [0, 0, *size]:  # format 1 does not say
            rows[-1]["is_crop"] = True
        if "outlines" in entry and not row["reason"]:
            outline = entry["outlines"][index]
            rows[-1] |= {"outline": outline, "basis": remark_key(row, bool(outline), entry.get("spacing_source", ""))}
    return rows


def overview(rows: Sequence[Row], not_images: int = 0) -> dict[str, Any]:
    """The counts at the top of the page."""
    graded = [row for row in rows if row["status"] == "graded"]
    p_oa = [row["p_oa"] for row in graded if row["p_oa"] is not None]
    return {
        "files": len({row["key"] for row in rows}),
        "graded": len(graded),
        "refused": len(rows) - len(graded),
        "second_looks": sum(row["second_look"] for row in graded),
        "prevalence": fmean(p_oa) if p_oa else None,
        "by_grade": Counter(row["grade"] for row in graded),
        "reasons": Counter(_SIZE.sub("", row["reason"]) for row in rows if row["reason"]).most_common(),
        "not_images": not_images,
        "not_images_list": NOT_IMAGES,
        "unwritten": len({row["key"] for row in rows if row["unwritten"]}),
    }


def render_page(
    template: str, folder: Path, request: dict[str, Any], data: dict[str, Any], values: dict[str, Any], home: str = ""
) -> bytes:
    """A page for a results folder, with its styles and scripts inside it.

    Args:
        template: extends ``page.html``.
        folder: the results.
        request: the first line of their journal.
        data: for the scripts, with the ``rows``.
        values: for the template.
        home: the package that has the template, if it is not this one.
    """
    loader = ChoiceLoader([PackageLoader(package) for package in (home, __package__) if package])
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True)
    page = templates.get_template(template).render(
        values,
        data=data | {"names": KL_NAMES, "remarks": REMARKS, "cropSize": CROP_SIZE},
        request=request,
        date=date.fromtimestamp((folder / JOURNAL).stat().st_mtime).isoformat(),
        legend=_legend(),
        sure_from=SURE_FROM,
        version=__version__,
    )
    return page.encode(errors="backslashreplace")


def _legend() -> str:
    """The Grad-CAM colours over grey bone, as a CSS gradient."""
    colours = np.asarray(tint(Image.new("L", (9, 1), 128), np.linspace(0, 1, 9)[None]))[0]
    return f"linear-gradient(to right, {', '.join(f'#{bytes(colour).hex()}' for colour in colours)})"

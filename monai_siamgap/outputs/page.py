"""The page that the report and review share: its rows, its overview and its templates."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date
from statistics import fmean
from typing import Any

import numpy as np
from PIL import Image

from monai_siamgap import __version__
from monai_siamgap.errors import ReasonCode
from monai_siamgap.grades import KL_GRADES, KL_NAMES
from monai_siamgap.outputs.heat import tint
from monai_siamgap.outputs.readouts import explanation, readouts
from monai_siamgap.outputs.rendering import render_page
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import SURE_FROM, KneeRecord
from monai_siamgap.records.measurements import MeasurementInfo, MeasurementResult
from monai_siamgap.records.rows import knee_cells
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.layout import NOT_IMAGES

PageRow = dict[str, Any]
"""A knee as the page's scripts get it."""

_LABELS = {
    ReasonCode.NO_KNEE: "no knee",
    ReasonCode.SECOND_KNEE: "not found",
    ReasonCode.VIEW: "not frontal",
    ReasonCode.MODALITY: "no radiograph",
    ReasonCode.UNREADABLE: "cannot open",
    ReasonCode.EMPTY: "empty file",
}
_NOT_MEASURED = MeasurementResult(remark="This knee has not been measured.")
_SIZE = re.compile(r" \(\d+ × \d+ px\)")


def page_row(film: FilmRecord, index: int, knee: KneeRecord, measurements: Sequence[MeasurementInfo]) -> PageRow:
    """A film's knee, by its place among the film's. A refused one has a ``label``: its reason in a word or two."""
    code = knee.reason_code
    row = knee_cells(film.file, knee) | {"id": f"{film.key}-{index}", "key": film.key, "index": index}
    row |= {
        "size": film.size,
        "is_crop": film.is_crop,
        "unwritten": film.unwritten,
        "side_conflict": knee.side_conflict,
    }
    if code:
        return row | {"label": _LABELS.get(code, code.replace("_", " "))}
    shown = [_measurement(info, result) for info in measurements if (result := knee.measurements.get(info.name))]
    if lacking := [info.title for info in measurements if info.name not in knee.measurements]:
        shown.append(_measurement(MeasurementInfo("", " · ".join(lacking), ()), _NOT_MEASURED))
    shown = [it for it in shown if it["readouts"] or it["remark"] or it["shapes"]]
    return row | {"label": "", "crop_box": knee.crop_box, "measurements": shown}


def _measurement(info: MeasurementInfo, result: MeasurementResult) -> dict[str, Any]:
    return {
        "title": info.title,
        "version": result.version,
        "readouts": readouts(info, result),
        "remark": explanation(info, result),
        "shapes": [
            {"kind": it.kind, "part": it.part, "bounds": it.bounds, "packed": it.packed} for it in result.shapes
        ],
    }


def overview(films: Sequence[FilmRecord], not_images: int = 0) -> dict[str, Any]:
    """The counts at the top of the page."""
    knees = [knee for film in films for knee in film.knees]
    graded = [knee for knee in knees if not knee.reason]
    p_oa = [knee.p_oa for knee in graded if knee.p_oa is not None]
    return {
        "files": len(films),
        "graded": len(graded),
        "refused": len(knees) - len(graded),
        "second_looks": sum(knee.second_look for knee in graded),
        "prevalence": fmean(p_oa) if p_oa else None,
        "by_grade": Counter(knee.grade for knee in graded),
        "reasons": Counter(_SIZE.sub("", knee.reason) for knee in knees if knee.reason).most_common(),
        "not_images": not_images,
        "not_images_list": NOT_IMAGES,
        "unwritten": sum(bool(film.unwritten) for film in films),
    }


def results_page(
    template: str, results: ResultsFolder | None, data: dict[str, Any], values: dict[str, Any], home: str = ""
) -> bytes:
    """A page for a results folder, or for none yet. The other arguments are those of :func:`render_page`."""
    usual = {"model": "", "date": "", "grades": KL_GRADES, "located": True, "measurement_titles": []}
    usual |= overview([]) | {"legend": _legend(), "sure_from": SURE_FROM, "version": __version__}
    if results:
        request = results.request
        usual |= {"model": request.model.version, "grades": request.model.grades, "located": request.locate}
        usual["measurement_titles"] = [info.title for info in request.measurements]
        if results.journal.exists():
            usual["date"] = date.fromtimestamp(results.journal.stat().st_mtime).isoformat()
    return render_page(template, usual | values, {"rows": [], "names": KL_NAMES} | data, home)


def _legend() -> str:
    """The Grad-CAM colours over grey bone, as a CSS gradient."""
    colours = np.asarray(tint(Image.new("L", (9, 1), 128), np.linspace(0, 1, 9)[None]))[0]
    return f"linear-gradient(to right, {', '.join(f'#{bytes(colour).hex()}' for colour in colours)})"

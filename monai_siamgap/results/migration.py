"""The one door for results folders of earlier formats: 1 is release 0.1.0's, and 2 is release 0.2.0's.

Both store each knee as its row of the table. Format 2 has the joint space beside the rows, in a form of its own.
Format 1 has no reason codes and no widths. It knows a model by ``model.pt`` alone, and a file by its size and time
alone; and its pictures are sharp in all of a knee's box.
"""

import io
import json
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.grades import KL_GRADES
from monai_siamgap.radiographs.reading import read_radiograph
from monai_siamgap.records.boxes import CROP_SIZE, Box
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import SEVERITY, KneeRecord, SideSource, severity_result
from monai_siamgap.records.measurements import MeasurementResult, Shape, Value
from monai_siamgap.release import FORMAT
from monai_siamgap.results.identity import content_of, places_of, stamp_of
from monai_siamgap.results.layout import PICTURES
from monai_siamgap.results.pictures import blur_crop, blur_outside_joint, save_jpeg

# The joint space as release 0.2.0 measured it: its declaration, and its remarks
_JOINT_SPACE = json.loads(Path(__file__).with_name("format_2_joint_space.json").read_bytes())
_WIDTHS = [column["name"] for column in _JOINT_SPACE["info"]["columns"] if column["shown"] == "all"]
_ACROSS = np.linspace(0, 255, 64).round().astype(np.uint8)
_CODES = {
    "no permission": ReasonCode.UNREADABLE,
    "the file does not exist": ReasonCode.UNREADABLE,
    "the file is empty": ReasonCode.EMPTY,
    "the file is damaged": ReasonCode.DAMAGED,
    "the DICOM file holds no image": ReasonCode.DAMAGED,
    "some pixels are not finite": ReasonCode.DAMAGED,
    "not a readable image": ReasonCode.UNSUPPORTED,
    "16-bit colour": ReasonCode.UNSUPPORTED,
    "the image is over the limit": ReasonCode.TOO_LARGE,
    "the image is too small": ReasonCode.TOO_SMALL,
    "the knee is too small": ReasonCode.TOO_SMALL,
    "the file holds several": ReasonCode.SEVERAL_FRAMES,
    "no knee found: the image is blank": ReasonCode.BLANK,
    "the pixel spacing differs": ReasonCode.BAD_SPACING,
    "the DICOM modality": ReasonCode.MODALITY,
    "the DICOM tags say": ReasonCode.VIEW,
    "this is a result of": ReasonCode.OWN_RESULT,
    "no knee found in": ReasonCode.NO_KNEE,
    "the joint is cut off": ReasonCode.CUT_OFF,
    "the knee looks replaced": ReasonCode.REPLACED,
    "the model's output": ReasonCode.MODEL_FAILED,
}


def upgrade_request(stored: dict[str, Any]) -> dict[str, Any]:
    """A journal's first line in the present format. Its model keeps its old name until a bundle continues it."""
    if stored["format"] == FORMAT:
        return stored
    name = stored["model"].rpartition("+")[2]
    weights = stored.get("weights", name)
    model = {"version": stored["model"], "weights": weights, "grades": stored["grades"]}
    model |= {"is_calibrated": stored.get("calibrated", False), "earlier_hashes": [weights] * (weights != name)}
    return stored | {"model": model, "measurements": [_JOINT_SPACE["info"], SEVERITY]}


def stored_columns(columns: list[str], stored_format: int) -> list[str]:
    """Those of an upgraded request's columns that its table has on disk."""
    first_new = {1: "reason_code", 2: SEVERITY.columns[0].name}.get(stored_format)
    return columns[: columns.index(first_new)] if first_new else columns


def upgrade_film(stored: dict[str, Any], written_ns: int) -> FilmRecord:
    """A later line of a journal that was last written at some time.

    Where it has no digest, its stamp gets that time as a third number, for :func:`identify`.
    """
    rows, digest, size = stored["rows"], stored.get("digest"), stored.get("size")
    knees = tuple(map(_knee, rows))
    if "outlines" in stored:
        knees = tuple(
            knee if knee.reason else _with_joint_space(knee, row, outline, stored.get("spacing_source", ""))
            for knee, row, outline in zip(knees, rows, stored["outlines"], strict=True)
        )
    knees = tuple(
        it if it.grade is None else replace(it, measurements={**it.measurements, SEVERITY.name: severity_result(it)})
        for it in knees
    )
    is_undigested = digest is None and stored["stamp"]
    return FilmRecord(
        file=rows[0]["file"],
        knees=knees,
        digest=digest or "",
        stamp=(*stored["stamp"], stored.get("written_ns", written_ns)) if is_undigested else tuple(stored["stamp"]),
        size=size and tuple(size),
        is_crop=stored.get("is_crop") or bool(size and knees[0].box == (0, 0, *size)),
        unwritten=tuple(stored.get("unwritten", ())),
        **{name: stored[name] for name in ("key", "base", "patient", "date", "turns", "image") if name in stored},
    )


def identify(film: FilmRecord, folder: Path, stored_format: int, is_strict: bool) -> FilmRecord:
    """Give a film of format 1 its digest, if a file still has its size and time.

    Another film can have been copied there with both. So a file that was touched since the journal was written must
    fit the report's picture, and if ``is_strict`` it does not count at all.
    """
    if film.digest or len(film.stamp) != 3:
        return film
    for path in places_of(film, folder):
        if (stamp := stamp_of(path))[:2] == film.stamp[:2]:
            is_touched = stamp[2] > film.stamp[2]
            if is_touched and (is_strict or (stored_format == 1 and not _fits_picture(film, path, folder))):
                return film
            digest, stamp = content_of(path)
            return replace(film, digest=digest, stamp=stamp) if digest else film
    return film


def upgrade_attachments(film: FilmRecord, files: Iterable[Path], stored_format: int) -> FilmRecord:
    """Blur the pictures of format 1 outside the joint's band, and whole films all over, in place.

    A picture that a full disk cut short is deleted, and its film is marked to be graded again.
    """
    for path in (path for path in files if path.suffix == ".jpg" and stored_format == 1):
        content = path.read_bytes()
        try:
            picture = Image.open(io.BytesIO(content)).copy()
        except OSError:
            path.unlink()
            film = replace(film, stamp=(*film.stamp[:2], 0))
        else:
            save_jpeg(blur_crop(picture) if "-" in path.stem else blur_outside_joint(picture, []), path, 90)
    return film


def _knee(row: dict[str, Any]) -> KneeRecord:
    reason = row["reason"]
    code = row.get("reason_code") or next((it for start, it in _CODES.items() if reason.startswith(start)), None)
    return KneeRecord(
        side=row["side"],
        side_source=SideSource(row["side_source"]),
        box=None if row["x0"] is None else Box(*(row[edge] for edge in Box._fields)),
        reason_code=ReasonCode(code or ReasonCode.UNSUPPORTED) if reason else None,
        reason=reason,
        grade=row["grade"],
        probabilities={grade: p for grade in KL_GRADES if (p := row[f"p_kl{grade}"]) is not None},
        p_oa=row["p_oa"],
        p_early_oa=row["p_early_oa"],
    )


def _with_joint_space(knee: KneeRecord, row: dict[str, Any], outline: dict[str, Any] | None, source: str) -> KneeRecord:
    values: dict[str, Value] = {name: row[name] for name in _WIDTHS if row[name] is not None}
    if "jsw_medial_mm" in values:
        values["spacing_source"] = source
        if percent := row["jsw_medial_pct"] + row["jsw_lateral_pct"]:
            values["plateau_mm"] = round(100 * (row["jsw_medial_mm"] + row["jsw_lateral_mm"]) / percent, 2)
    basis = values.get("spacing_source") or ("no_spacing" if values else "no_fibula" if outline else "no_outline")
    remark, version = _JOINT_SPACE["remarks"][basis], _JOINT_SPACE["info"]["version"]
    result = MeasurementResult(values, _shapes(outline) if outline else (), remark, version=version)
    return replace(knee, crop_box=Box(*outline["crop"]) if outline else None, measurements={"joint_space": result})


def _shapes(outline: dict[str, Any]) -> tuple[Shape, ...]:
    """Its places are on the crop. ``heights`` has a byte for each of 64 even steps to the right, and back."""
    crop = Box(*outline["crop"])

    def on_film(*edges: float) -> Box:
        return Box(*(round(edge, 2) for edge in crop.part(*(edge / CROP_SIZE for edge in edges))))

    steps = np.column_stack([np.r_[_ACROSS, _ACROSS[::-1]], np.frombuffer(b64decode(outline["heights"]), np.uint8)])
    shapes = [Shape("outline", on_film(*outline["bounds"]), b64encode(steps.tobytes()).decode())]
    for start, part in zip(range(0, len(outline["calipers"]), 4), ("medial", "lateral"), strict=False):
        ends = on_film(*outline["calipers"][start : start + 4])
        shapes.append(Shape.through([ends[:2], ends[2:]], "caliper", part))
    return tuple(shapes)


def _fits_picture(film: FilmRecord, path: Path, folder: Path) -> bool:
    """Whether a file has the first knee that the report shows for a film, if that shows one."""
    if not (box := film.knees[0].box):
        return True
    try:
        then = Image.open(folder / PICTURES / f"{film.key}.jpg").convert("L")
        radiograph = read_radiograph(path)
    except OSError:  # there is no report, or a full disk cut the picture short
        return True
    except Refusal:
        return False
    pixels = np.rot90(radiograph.pixels, -radiograph.turns)
    now = Image.fromarray(pixels.clip(*np.percentile(pixels[::4, ::4], (0.5, 99.8)).tolist()))
    inner = box.part(0.1, 0.1, 0.9, 0.9).scaled(then.width / now.width, then.height / now.height)
    if inner.share_in(Box(0, 0, *then.size)) < 1:
        return False
    knees = [np.asarray(it.resize((32, 32), Image.Resampling.BOX, inner)) for it in (then, now.resize(then.size))]
    return bool(abs(np.corrcoef(np.reshape(knees, (2, -1)))[0, 1]) > 0.98)

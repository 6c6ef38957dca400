"""Results folders of format 1, which release 0.1.0 wrote.

Their rows have no ``reason_code``, ``second_look`` or widths. They know a file by its size and time alone, and a model
by ``model.pt`` alone. Their pictures are sharp in all of a knee's box.
"""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from monai_siamgap.errors import ReasonCode
from monai_siamgap.inference.finding import second_look
from monai_siamgap.measurements.joint_space import JSW_COLUMNS
from monai_siamgap.outputs.drawing import show_film
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.records.boxes import Box
from monai_siamgap.results.layout import PICTURES
from monai_siamgap.results.pictures import blur_crop, blur_outside_joint, save_jpeg

FORMAT_1_COLUMNS = (
    *("file", "status", "reason", "side", "side_source", "grade"),
    *("p_kl0", "p_kl1", "p_kl2", "p_kl3", "p_kl4", "p_oa", "p_early_oa", "x0", "y0", "x1", "y1"),
)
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


def reason_code(reason: str) -> str:
    """The code for a reason in the words of 0.1.0; empty for a graded row."""
    codes = (code for start, code in _CODES.items() if reason.startswith(start))
    return next(codes, ReasonCode.UNSUPPORTED).value if reason else ""


def upgrade_request(request: dict[str, Any]) -> dict[str, Any]:
    """A journal's first line in format 2. Its model keeps the old name until a bundle continues the folder."""
    return request | {"format": 2, "features": False, "weights": request["model"].rpartition("+")[2]}


def upgrade_entry(entry: dict[str, Any], written_ns: int) -> dict[str, Any]:
    """A later line in format 2, from a journal that was last written at some time. It has no digest yet."""
    rows = [
        row | {"reason_code": reason_code(row["reason"]), "second_look": second_look(row)} | dict.fromkeys(JSW_COLUMNS)
        for row in entry["rows"]
    ]
    return entry | {"rows": rows, "digest": None, "written_ns": written_ns}


def has_old_model_name(request: dict[str, Any]) -> bool:
    """Whether a request names its model by ``model.pt`` alone."""
    return request["model"].endswith(f"+{request['weights']}")


def looks_the_same(entry: dict[str, Any], stamp: list[int]) -> bool:
    """Whether a file has the size and time of an entry without a digest, as it does after a rename."""
    return bool(stamp) and entry["stamp"] == stamp[:2]


def is_untouched(entry: dict[str, Any], stamp: list[int]) -> bool:
    """Whether a file is still the one of an entry without a digest, and no other was put there with the same time."""
    return looks_the_same(entry, stamp) and stamp[2] <= entry["written_ns"]


def fits_picture(entry: dict[str, Any], film: Radiograph, folder: Path) -> bool:
    """Whether a film has the first knee that an unconverted folder's report shows for an entry, if that shows one."""
    path, row = folder / PICTURES / f"{entry['key']}.jpg", entry["rows"][0]
    if row["x0"] is None:
        return True
    box, (height, width) = Box(*(row[edge] for edge in Box._fields)), film.pixels.shape
    try:
        then = Image.open(path).convert("L")
    except OSError:  # there is no report, or a full disk cut the picture short
        return True
    inner = box.part(0.1, 0.1, 0.9, 0.9).scaled(then.width / width, then.height / height)
    now = show_film(film, box, max(then.size)).resize(then.size)
    knees = [np.asarray(it.resize((32, 32), Image.Resampling.BOX, inner)).ravel() for it in (then, now)]
    return bool(abs(np.corrcoef(knees)[0, 1]) > 0.98)


def upgrade_pictures(attachments: Iterable[Path]) -> bool:
    """Blur one file's pictures outside the joint's band, and its film all over, since the whole box is not on record.

    Returns:
        Whether all were whole. Those that a full disk cut short are deleted.
    """
    whole = True
    for path in (path for path in attachments if path.suffix == ".jpg"):
        content = path.read_bytes()
        try:
            picture = Image.open(io.BytesIO(content)).copy()
        except OSError:
            path.unlink()
            whole = False
        else:
            save_jpeg(blur_crop(picture) if "-" in path.stem else blur_outside_joint(picture, []), path, 90)
    return whole

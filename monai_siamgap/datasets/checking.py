"""Checking that a dataset's images are knee crops, before anything is trained or evaluated on them."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from monai_siamgap.anatomy.examining import Detection
from monai_siamgap.anatomy.finder import finder_of
from monai_siamgap.anatomy.locator import KneeLocator
from monai_siamgap.bundles import Bundle
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.errors import UserError
from monai_siamgap.files import write_csv
from monai_siamgap.radiographs.reading import read_named

logger = logging.getLogger(__name__)

MAX_SHARE = 0.05
_SHOWN = 20


def check_crops(files: Sequence[Path], bundle: Bundle, device: str = "cpu") -> list[tuple[Path, str]]:
    """Log and return the images that the bundle's locator takes for no crop, each with the reason.

    Raises:
        UserError: if they are over 5 % of the files.
    """
    found: list[tuple[Path, str]] = []
    if not files:
        return found
    for file, reason in _non_crops(files, finder_of(bundle, device).locator):
        found.append((file, reason))
        if len(found) <= _SHOWN:
            logger.warning("Not a knee crop: %s: %s", file, reason)
        if len(found) > max(MAX_SHARE * len(files), _SHOWN):
            break
    if len(found) > MAX_SHARE * len(files):
        raise UserError(
            f"over 5 % of the {len(files)} images are not crops of one frontal knee, such as {found[0][0]}; "
            "cut the knees out with siamgap prepare, or, for phantoms, add --check_crops false"
        )
    return found


def write_non_crops(found: Sequence[tuple[Path, str]], folder: Path) -> None:
    """Write what :func:`check_crops` found, if anything, as ``not_crops.csv``."""
    if found:
        write_csv(folder / "not_crops.csv", ["file", "why"], [(str(file), reason) for file, reason in found])
        logger.warning("%d doubtful images are used all the same: see not_crops.csv in %s", len(found), folder)


def _non_crops(files: Sequence[Path], locator: KneeLocator) -> Iterator[tuple[Path, str]]:
    def glance(file: Path) -> Detection:
        return locator.glance(read_named(file))

    detections = tqdm(in_order(glance, files), "Checking crops", len(files), leave=False, disable=None)
    for file, seen in zip(files, detections, strict=True):
        if not seen.is_joint:
            yield file, "no upright frontal knee fills the image"
        elif seen.is_replaced:
            yield file, "the knee looks replaced"

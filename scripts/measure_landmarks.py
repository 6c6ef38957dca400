"""Compare fixed widths and convergence angles with people's landmarks: python -m scripts.measure_landmarks DATA"""

import argparse
import csv
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from pydicom import Dataset
from pydicom.uid import DigitalXRayImageStorageForPresentation

from monai_siamgap import Grader
from scripts.measure_joint_space import Figures, by_patient
from scripts.measure_locator import share

_COLUMNS = ("jsw_medial_fixed_pct", "jsw_lateral_fixed_pct", "jlca_deg")


def by_people(row: dict[str, str]) -> list[float]:
    """The ``_COLUMNS`` from a knee's landmarks, which run from lateral to medial."""
    tibia, femur = (np.array(row[bone].split(), float).view(complex) for bone in ("tibia", "femur"))
    gaps = 100 * ((tibia[[7, 1]] - femur[[5, 1]]) / (tibia[-1] - tibia[0])).imag
    return [*gaps, np.angle((femur[5] - femur[1]) / (tibia[7] - tibia[1]), deg=True)]


def measured(grader: Grader, files: Sequence[Path]) -> np.ndarray:
    """The ``_COLUMNS`` of each file's first knee; NaN where they are withheld."""
    return np.array([[result.rows()[0][name] for name in _COLUMNS] for result in grader.read(files)], float)


def against_people(grader: Grader, data: Path, step: int = 1) -> Figures:
    with (data / "landmarks.csv").open() as stream:
        rows = list(csv.DictReader(stream))[::step]
    crops = {it.stem: it for it in data.glob("oai-crops/*/*/*")}
    files = [crops[row["knee"]] for row in rows]
    for name, ours, theirs in zip(
        _COLUMNS, measured(grader, files).T, np.transpose(list(map(by_people, rows))), strict=True
    ):
        known = np.isfinite(ours)
        both = [files[it] for it in np.flatnonzero(known)], ours[known], theirs[known]
        yield f"{name}, correlation", by_patient(lambda one, other: np.corrcoef(one, other)[0, 1], *both)
        yield f"{name}, mean error", by_patient(lambda one, other: np.abs(one - other).mean(), *both)
        yield f"{name}, bias", by_patient(lambda one, other: (one - other).mean(), *both)


def angle_differences(grader: Grader, files: Sequence[Path], scratch: Path) -> dict[str, np.ndarray]:
    """By how many degrees the angle of each changed copy differs from its film's, where both have one."""
    found = []
    for file in files:
        film, oblong = Image.open(file).convert("L"), Dataset()
        pictures = [ImageOps.mirror(film), *(film.rotate(it, Image.Resampling.BICUBIC) for it in (10, -10))]
        copies = [scratch / f"{number}.bmp" for number in range(len(pictures))]
        for picture, copy in zip(pictures, copies, strict=True):
            picture.save(copy)
        oblong.set_pixel_data(np.asarray(film.resize((film.width, 3 * film.height // 2))), "MONOCHROME2", 8)
        oblong.SOPClassUID, oblong.PixelSpacing = DigitalXRayImageStorageForPresentation, [0.2, 0.3]
        oblong.save_as(scratch / "oblong.dcm", enforce_file_format=True)
        own, *others = measured(grader, [file, *copies, scratch / "oblong.dcm"])[:, 2]
        found.append(np.abs(np.array(others) - own))
    mirrored, *turned, stretched = np.transpose(found)
    changes = {"mirrored": mirrored, "turned by 10°": np.ravel(turned), "with oblong pixels": stretched}
    return {name: it[np.isfinite(it)] for name, it in changes.items()}


def under_changes(grader: Grader, data: Path) -> Figures:
    sets = {
        "validation": sorted(data.glob("oai-crops/val/*/*"))[::5],
        "whole films": sorted(data.glob("whole-films/*")),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, files in sets.items():
            for change, degrees in angle_differences(grader, files, Path(folder)).items():
                title = f"{name}, {change}: mean {degrees.mean():.2f}°, most {degrees.max():.2f}°; within 0.3°"
                yield title, share(degrees <= 0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--bundle", type=Path)
    options = parser.parse_args()
    grader = Grader(options.bundle)
    for measure in (against_people, under_changes):
        for title, figure in measure(grader, options.data):
            print("{}: {value:.3f} ({low:.3f} to {high:.3f}; {of})".format(title, **figure), flush=True)


if __name__ == "__main__":
    main()

"""Measure the joint space's accuracy: python -m scripts.measure_joint_space DATA [--bundle DIR] [--sheets DIR]"""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from pydicom import Dataset
from pydicom.uid import DigitalXRayImageStorageForPresentation
from sklearn.metrics import roc_auc_score

from monai_siamgap import Grader
from monai_siamgap.anatomy.findings import Finding
from monai_siamgap.anatomy.moves import Move
from monai_siamgap.datasets.phantoms import draw_phantom
from monai_siamgap.grades import KL_GRADES
from monai_siamgap.outputs.drawing import contact_sheet
from monai_siamgap.records.ids import patient_of
from monai_siamgap.stats.bootstrap import resampled_knees
from monai_siamgap.stats.intervals import interval
from monai_siamgap.transforms import CROP_SIZE
from scripts.measure_locator import share

Figures = Iterator[tuple[str, dict[str, float]]]

_COMPARED_COLUMNS = np.r_[60:100, 199:239]
_MOVES = (Move.of(shift=(8, -6)), Move.of(shift=(-7, 9)), Move.of(0.9), Move.of(1.1), Move.of(-1))


def by_patient(statistic: Callable, files: Sequence[Path], *values: Sequence) -> dict[str, float]:
    """A statistic of some values for OAI knees, with a bootstrap interval over their patients."""
    patients = np.unique([patient_of(file) for file in files], return_inverse=True)[1]
    columns = list(map(np.array, values))
    drawn = [statistic(*(column[knees] for column in columns)) for knees in resampled_knees(patients)]
    return interval(statistic(*columns), drawn) | {"of": len(files)}


def widths(finding: Finding) -> list[float]:
    """Medial and lateral in % of the plateau, or nothing."""
    return _values(finding, "pct")


def _values(finding: Finding, unit: str) -> list[float]:
    found = [finding.value("joint_space", f"jsw_{part}_{unit}") for part in ("medial", "lateral")]
    return [] if None in found else [float(it or 0) for it in found]


def against_experts(grader: Grader, data: Path) -> Figures:
    """A withheld mask counts as empty."""
    masks = sorted(data.glob("joint-spaces/*"))
    crops = [next(data.glob(f"oai-crops/*/*/{mask.stem}.*")) for mask in masks]
    dice, errors = [], []
    for mask, result in zip(masks, grader.read(crops), strict=True):
        truth = np.asarray(Image.open(mask).resize((CROP_SIZE, CROP_SIZE), Image.Resampling.BILINEAR)) > 127
        found = np.zeros_like(truth) if (it := result.findings[0].joint_space) is None else it.numpy()
        dice.append(2 * (found & truth).sum() / (found.sum() + truth.sum()))
        errors.append((found.sum(0) - truth.sum(0))[_COMPARED_COLUMNS])
    yield "Dice against the experts", by_patient(np.mean, masks, dice)
    yield "error of the mask's height, px", by_patient(np.mean, masks, np.abs(errors).mean(1))
    yield "bias of the mask's height, px", by_patient(np.mean, masks, np.mean(errors, 1))


def on_validation(grader: Grader, data: Path, sheets: Path | None) -> Figures:
    graded = _graded(grader, sorted(data.glob("oai-crops/val/*/*")))
    for grade in KL_GRADES:
        knees = [(file, knee) for file, knee in graded if int(file.parent.name) == grade]
        yield f"validation KL-{grade} with both widths", share(widths(knee) for _, knee in knees)
        files, narrower = zip(*((file, min(widths(knee))) for file, knee in knees if widths(knee)), strict=True)
        yield f"validation KL-{grade}, median of the narrower, %", by_patient(np.median, files, narrower)
        yield f"validation KL-{grade} with bone on bone", share(it == 0 for it in narrower)
        _draw(knees, sheets, f"kl{grade}")
    files, narrower = zip(
        *((f, min(widths(it))) for f, it in graded if f.parent.name in "034" and widths(it)), strict=True
    )
    is_healthy = [file.parent.name == "0" for file in files]
    yield "AUC, KL-3 and 4 against KL-0", by_patient(roc_auc_score, files, is_healthy, narrower)


def elsewhere(grader: Grader, data: Path, sheets: Path | None) -> Figures:
    for folder in (*sorted(data.glob("external/*")), data / "whole-films"):
        knees = _graded(grader, sorted(folder.iterdir()))
        yield f"{folder.relative_to(data)} with an outline", share(it.joint_space is not None for _, it in knees)
        yield f"{folder.relative_to(data)} with both widths", share(widths(it) for _, it in knees)
        _draw(knees, sheets, f"{folder.parent.name}-{folder.name}")


def under_changes(grader: Grader, data: Path, scratch: Path) -> Figures:
    """Every fifth validation knee: as it is, shifted twice, scaled by ±10 %, mirrored, and as JPEG of quality 75."""
    files, deviations = [], []
    for file in sorted(data.glob("oai-crops/val/*/*"))[::5]:
        crop = Image.open(file).convert("L")
        crop.save(scratch / "copy.jpg", quality=75)
        copies = [file, scratch / "copy.jpg", *(scratch / f"{index}.bmp" for index in range(len(_MOVES)))]
        for move, copy in zip(_MOVES, copies[2:], strict=True):
            Image.fromarray(move.crop(np.asarray(crop))).save(copy)
        if len(measured := [widths(knee) for _, knee in _graded(grader, copies) if widths(knee)]) > 1:
            files.append(file)
            deviations.append(np.std(measured, 0, ddof=1))
    yield "standard deviation of a knee's copies, mean, %", by_patient(np.mean, files, deviations)
    yield "the same, root mean square", by_patient(lambda it: np.sqrt(np.square(it).mean()), files, deviations)


def phantom_widths(grader: Grader, scratch: Path, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The true and the measured mm of DICOM phantoms, with pixels up to twice as tall or wide. NaN if withheld.

    The locator takes no phantom for a knee, so ``grader`` must not locate, and the side of the fibula is given.
    """
    random, truths, measured = np.random.default_rng(2027), [], []
    for _ in range(count):
        gaps, mm = random.uniform(-2, 24, 2).clip(0), random.uniform(0.3, 0.38)
        phantom = draw_phantom(int(random.integers(3)), random, gaps=tuple(gaps))
        columns, rows = random.integers(300, 600, 2).tolist()
        film = Dataset()
        film.set_pixel_data(np.asarray(Image.fromarray(phantom.pixels).resize((columns, rows))), "MONOCHROME2", 8)
        film.ImagerPixelSpacing = [f"{mm * CROP_SIZE / it:.6f}" for it in (rows, columns)]
        film.SOPClassUID = DigitalXRayImageStorageForPresentation
        film.save_as(scratch / "phantom.dcm", enforce_file_format=True)
        (result,) = grader.read(scratch / "phantom.dcm")
        assert result.film is not None
        knee = grader.pipeline.measurements(replace(result.findings[0], fibula="right"), result.film)
        measured += _values(knee, "mm") or [np.nan] * 2
        truths += [caliper.length for caliper in phantom.margins.calipers((mm, mm))]
    return np.array(truths), np.array(measured)


def _graded(grader: Grader, files: Sequence[Path]) -> list[tuple[Path, Finding]]:
    return [(it.path, knee) for it in grader.read(files) for knee in it.findings if knee.probabilities]


def _draw(knees: Sequence[tuple[Path, Finding]], sheets: Path | None, name: str) -> None:
    """The withheld knees first, then others."""
    tiles = []
    for file, knee in sorted(knees, key=lambda it: bool(widths(it[1])))[: 40 if sheets else 0]:
        assert knee.crop is not None and knee.crop_box is not None
        picture, box = ImageOps.scale(Image.fromarray(knee.crop[0].numpy()), 2).convert("RGB"), knee.crop_box
        for shape in knee.measurements["joint_space"].shapes:
            points = (shape.points - box[:2]) / (box.width, box.height) * picture.size
            ImageDraw.Draw(picture).line([*points.flat], *(("red", 3) if shape.kind == "caliper" else ("gold", 1)))
        tiles.append((picture, f"{file.stem[:12]} {widths(knee)}"))
    if sheets:
        contact_sheet(tiles, 8).save(sheets / f"{name}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--sheets", type=Path, help="a folder for contact sheets, which show the radiographs")
    options = parser.parse_args()
    grader, data = Grader(options.bundle), options.data
    with tempfile.TemporaryDirectory() as folder:
        truths, measured = phantom_widths(Grader(options.bundle, locate=False), Path(folder), 100)
        errors = np.abs(measured - truths)
        print(f"phantoms: the widest gap that is over 0.2 mm off has {truths[~(errors <= 0.2)].max(initial=0):.1f} mm")
        print(f"phantoms: mean error {np.nanmean(errors):.3f} mm, largest {np.nanmax(errors):.3f} mm")
        for figures in (
            [("phantom widths within 0.2 mm", share(errors <= 0.2))],
            against_experts(grader, data),
            on_validation(grader, data, options.sheets),
            elsewhere(grader, data, options.sheets),
            under_changes(grader, data, Path(folder)),
        ):
            for title, figure in figures:
                print("{}: {value:.3f} ({low:.3f} to {high:.3f}; {of})".format(title, **figure), flush=True)


if __name__ == "__main__":
    main()

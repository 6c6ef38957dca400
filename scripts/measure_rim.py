"""Measure the rim distance and the trust in floors: python -m scripts.measure_rim DATA [--bundle DIR] [--sheets DIR]"""

import argparse
import io
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from monai_siamgap import Bundle, Grader
from monai_siamgap.anatomy.margins import CENTRES
from monai_siamgap.anatomy.moves import Move
from monai_siamgap.anatomy.outliner import Outline, Outliner
from monai_siamgap.anatomy.rim_net import Window
from monai_siamgap.anatomy.rims import MIDDLE, Plateau, RimTracer
from monai_siamgap.bundles.migration import JOINT_SPACE, RIM
from monai_siamgap.datasets.phantoms import draw_phantom
from monai_siamgap.outputs.drawing import contact_sheet
from scripts.measure_joint_space import Figures, by_patient
from scripts.measure_locator import share
from scripts.rim.drawing import RimmedKnee, tilted, widened
from scripts.rim.labels import agreed
from scripts.rim.tracing import trace

_SETS = {"whole films": "whole-films/*", "small frontal views": "views/frontal*/*", "strips": "external/*/*"}
_MOVES = (Move.of(shift=(8, -6)), Move.of(shift=(-7, 9)), Move.of(0.9), Move.of(1.1), Move.of(-1))


class Knee(NamedTuple):
    """A crop with its medial compartment at left. Without a trusted outline it has no ``plateaus``."""

    file: Path
    crop: np.ndarray
    outline: Outline
    plateaus: list[Plateau]

    @property
    def rim_distance(self) -> float:
        """The medial one in % of the plateau, or NaN."""
        distance = self.plateaus[0].distance if self.plateaus else None
        return np.nan if distance is None else 100 * distance / self.outline.margins.plateau()

    @property
    def outlined_widths(self) -> np.ndarray:
        """In % of the plateau, whether or not the floors are trusted."""
        margins = self.outline.margins
        return np.array([100 * it.length / margins.plateau() if self.plateaus else np.nan for it in margins.calipers()])

    @property
    def is_kept(self) -> list[bool]:
        """Whether each width is given."""
        return [it.is_floor_trusted for it in self.plateaus] or [False, False]


class Examiner:
    """A bundle's outliner and rim tracer."""

    def __init__(self, bundle: Path | None = None) -> None:
        self.outliner = Outliner.from_weights(Bundle(bundle).model_file(JOINT_SPACE))
        self.tracer = RimTracer.from_weights(Bundle(bundle).model_file(RIM))

    def __call__(self, crop: np.ndarray, file: Path = Path()) -> Knee:
        pixels = torch.from_numpy(crop.clip(0, 255).astype(np.uint8))[None]
        (outline,) = self.outliner(pixels[None])
        return Knee(file, pixels[0].numpy(), outline, self.tracer(pixels, outline) if outline.is_trusted else [])

    def graded(self, grader: Grader, files: Sequence[Path]) -> list[Knee]:
        """The graded knees of some films, apart from those whose fibula is not clear."""
        found = [(it.path, knee) for it in grader.read(files) for knee in it.findings if knee.probabilities]
        return [
            self(knee.crop[0].numpy()[:, :: 1 if knee.fibula == "right" else -1], file)
            for file, knee in found
            if knee.fibula and knee.crop is not None
        ]


def _of(statistic: Callable, knees: Sequence[Knee], values: Sequence | np.ndarray) -> dict[str, float]:
    """Without the values that are NaN. A film that names no patient counts as one."""
    known = np.flatnonzero(np.isfinite(values)).tolist()
    return by_patient(statistic, [knees[it].file for it in known], [values[it] for it in known])


def _rms(values: np.ndarray) -> float:
    return np.sqrt(np.square(values).mean())


def withheld(name: str, knees: Sequence[Knee]) -> Figures:
    yield f"{name} with both widths", share(all(it.is_kept) for it in knees)
    yield f"{name} with a medial width", share(it.is_kept[0] for it in knees)
    yield f"{name} with a lateral width", share(it.is_kept[1] for it in knees)
    yield f"{name} with a rim distance", share(np.isfinite(it.rim_distance) for it in knees)


def distribution(name: str, knees: Sequence[Knee]) -> Figures:
    distances = [it.rim_distance for it in knees]
    for rank in (5, 50, 95):
        figure = _of(lambda it, rank=rank: np.percentile(it, rank), knees, distances)
        yield f"{name}, percentile {rank} of the rim distance, %", figure


def on_drawn_plateaus(examine: Examiner, knees: Sequence[Knee]) -> Figures:
    """A medial rim is drawn up to 30 px high, over a floor that stays plain or is smeared out."""
    for floor, fading, least in (("plain", 0, 2), ("smeared", 1, 12)):
        random, drawn, errors, overlaps = np.random.default_rng(2027), [], [], []
        for knee in (it for it in knees if it.plateaus):
            margins, height = knee.outline.margins, random.uniform(least, 30)
            real = RimmedKnee(0.7 * knee.crop, margins, agreed(trace, knee.crop, margins), np.zeros(len(CENTRES)))
            x = Window.pair(margins)[0].x[MIDDLE]
            if np.isfinite(np.interp(x, CENTRES, real.rim)).all():
                truth = tilted(widened(real, random.uniform(0, height / 3)), 0, height, fading, random)
                femur, rim, tibia = (
                    np.interp(x, CENTRES, it) for it in (truth.margins.femur, truth.rim, margins.tibia)
                )
                drawn.append(examine(truth.crop, knee.file))
                errors.append(abs(drawn[-1].rim_distance - 100 * (tibia - rim).mean() / margins.plateau()))
                overlaps.append((rim < femur).any())
        yield f"drawn, {floor} floor, with a medial width", share(it.is_kept[0] for it in drawn)
        for place, chosen in (("under", ~np.array(overlaps)), ("over", np.array(overlaps))):
            title = f"drawn, {floor} floor, rim {place} the femur"
            yield f"{title}, with a rim distance", share(np.isfinite(errors)[chosen])
            yield f"{title}, mean error, %", _of(np.mean, drawn, np.where(chosen, errors, np.nan))


def on_phantoms(examine: Examiner) -> Figures:
    """Their rims are drawn in another way than those that the network learnt from."""
    for place, least, most in (("under", 0, 0.7), ("at or over", 0.7, 1.3)):
        random, errors = np.random.default_rng(2027), []
        for gap in random.uniform(8, 24, 60):
            rim = gap * random.uniform(least, most)
            phantom = draw_phantom(int(random.integers(3)), random, gaps=(gap, gap), rim=rim)
            errors.append(abs(examine(phantom.pixels).rim_distance - 100 * rim / phantom.margins.plateau()))
        yield f"phantoms, rim {place} the femur, with a rim distance", share(np.isfinite(errors))
        yield "of those, within 0.5 % of the plateau", share(it <= 0.5 for it in errors if np.isfinite(it))


def steadiness(name: str, examine: Examiner, knees: Sequence[Knee]) -> Figures:
    """Each crop as it is, shifted twice, scaled by ±10 %, mirrored, and as JPEG of quality 75."""
    deviations, changes, verdicts = [], [], []
    for knee in knees:
        Image.fromarray(knee.crop).save(stream := io.BytesIO(), "JPEG", quality=75)
        copies = [knee, examine(np.asarray(Image.open(stream)))]
        for move in _MOVES:
            copy = examine(move.crop(knee.crop))
            copies.append(copy._replace(plateaus=copy.plateaus[::-1]) if move.matrix[0, 0] < 0 else copy)
        told = [it.rim_distance for it in copies if np.isfinite(it.rim_distance)]
        deviations.append(np.std(told, ddof=1) if len(told) > 1 else np.nan)
        changes.append(np.ptp(told) if len(told) > 1 else np.nan)
        verdicts.append(all(it.is_kept == knee.is_kept for it in copies))
    yield f"{name}, standard deviation of a knee's copies, mean, %", _of(np.mean, knees, deviations)
    yield f"{name}, the same, root mean square, %", _of(_rms, knees, deviations)
    yield f"{name}, range of a knee's copies, percentile 95, %", _of(lambda it: np.percentile(it, 95), knees, changes)
    yield f"{name}, the same widths withheld in all copies", share(verdicts)


def under_noise_and_blur(examine: Examiner, knees: Sequence[Knee]) -> Figures:
    """A jump is a change of a width by over 0.6 % of the plateau, about 0.5 mm."""
    random = np.random.default_rng(2027)
    for name, change in {
        "noise of 12 grey levels": lambda it: random.normal(it, 12),
        "blur of 2 px": lambda it: ndimage.gaussian_filter(it, 2),
    }.items():
        pairs = [(it, examine(change(it.crop))) for it in knees]
        moves = np.array([np.abs(new.outlined_widths - old.outlined_widths) for old, new in pairs])
        kept = np.array([np.logical_and(old.is_kept, new.is_kept) for old, new in pairs])
        yield f"{name}, widths kept", share(kept.flat)
        yield f"{name}, jumps among all outlined widths", share(moves[np.isfinite(moves)] > 0.6)
        yield f"{name}, jumps among those kept", share(moves[kept] > 0.6)
        shifts = [abs(new.rim_distance - old.rim_distance) for old, new in pairs]
        yield f"{name}, mean change of the rim distance, %", _of(np.mean, knees, shifts)


def milliseconds(examine: Examiner, knees: Sequence[Knee]) -> Figures:
    times = []
    for knee in knees:
        start = time.thread_time()
        examine.tracer(torch.from_numpy(knee.crop)[None], knee.outline)
        times.append(1000 * (time.thread_time() - start))
    yield "milliseconds of one core for a knee", _of(np.mean, knees, times)


def draw(knees: Sequence[Knee], path: Path) -> None:
    """The medial compartments, from the most doubtful floor to the least. A withheld floor is red."""
    outlined, tiles = [it for it in knees if it.plateaus], []
    for knee in sorted(outlined, key=lambda it: -it.plateaus[0].floor_doubt)[:: 1 + len(outlined) // 300]:
        margins, plateau = knee.outline.margins, knee.plateaus[0]
        corner = np.array([margins.left - 8, Window.pair(margins)[0].top - 8]).round()
        picture = Image.fromarray(knee.crop).crop((*corner, *(corner + np.array([118, 100]))))
        pen = ImageDraw.Draw(picture := ImageOps.scale(ImageOps.autocontrast(picture), 2).convert("RGB"))
        floor = np.column_stack([CENTRES, margins.tibia])[margins.weight_bearing()[0]]
        pen.line([*(2 * (floor - corner)).flat], "lime" if plateau.is_floor_trusted else "red")
        if plateau.rim:
            pen.line([*(2 * (np.array(plateau[:2]) - corner)).flat], "gold", 2)
        tiles.append((picture, f"{knee.file.stem[:10]} rim {knee.rim_distance:.1f} gap {knee.outlined_widths[0]:.1f}"))
    for page, start in enumerate(range(0, len(tiles), 40), 1):
        contact_sheet(tiles[start : start + 40], 8).save(f"{path}-{page}.png")


def all_figures(data: Path, bundle: Path | None, sheets: Path | None) -> Figures:
    grader, examine = Grader(bundle), Examiner(bundle)
    for name, pattern in ({"validation": "oai-crops/val/*/*"} | _SETS).items():
        knees = examine.graded(grader, sorted(data.glob(pattern)))
        if sheets:
            draw(knees, sheets / name.replace(" ", "-"))
        yield from withheld(name, knees)
        if name in ("validation", "strips"):
            for grade in sorted({it.file.parent.name[0] for it in knees}):
                yield from withheld(f"{name} KL-{grade}", [it for it in knees if it.file.parent.name[0] == grade])
            touching = [it.is_kept[side] for it in knees for side in (0, 1) if it.outlined_widths[side] == 0]
            yield f"{name}, widths of 0 that are kept", share(touching)
        yield from distribution(name, knees)
        yield from steadiness(name, examine, knees[:: 1 + len(knees) // 300])
        if name == "validation":
            yield from under_noise_and_blur(examine, knees)
            yield from on_drawn_plateaus(examine, knees[::2])
            yield from milliseconds(examine, knees)
    yield from on_phantoms(examine)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--sheets", type=Path, help="a folder for contact sheets, which show the radiographs")
    options = parser.parse_args()
    if options.sheets:
        options.sheets.mkdir(parents=True, exist_ok=True)
    for title, figure in all_figures(options.data, options.bundle, options.sheets):
        print("{}: {value:.3f} ({low:.3f} to {high:.3f}; {of})".format(title, **figure), flush=True)


if __name__ == "__main__":
    main()

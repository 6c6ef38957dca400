"""A film with its findings drawn in, as the Secondary Capture shows it."""

import textwrap
from collections.abc import Iterator, Sequence

from PIL import Image, ImageDraw, ImageOps

from monai_siamgap.inference.finding import FilmResult
from monai_siamgap.measurements.joint_space import JointSpace
from monai_siamgap.outputs.drawing import film_heat, show_film, tint
from monai_siamgap.outputs.width_remarks import remarks
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.records.boxes import Box

_SIDE, _LEAST_WIDTH = 1400, 520
_LETTER_WIDTH, _LINE_HEIGHT = 13, 28  # of the text below the film


def annotated_film(reading: FilmResult, film: Radiograph, footer: Sequence[str]) -> Image.Image:
    """The film with each knee's box, map, grade and joint space, above the widths and the lines of a ``footer``."""
    knees = [(finding, finding.box) for finding in reading.findings if finding.box]
    picture = ImageOps.contain(show_film(film, knees[0][1], _SIDE), (_SIDE, _SIDE))
    picture = tint(picture, film_heat(reading, picture.size))
    whole, pen = Box.whole(film.pixels), ImageDraw.Draw(picture)
    scale = picture.width / whole.width, picture.height / whole.height
    for finding, box in knees:
        box = box.scaled(*scale).within(Box(0, 0, picture.width - 1, picture.height - 1))
        verdict = (
            "no grade" if finding.grade is None else f"KL-{finding.grade} ({finding.probabilities[finding.grade]:.0%})"
        )
        pen.rectangle(box, outline="gold", width=3)
        _label(pen, (box.x0 + 8, max(box.y0 - 36, 6)), f"{finding.side} {verdict}".strip(), "gold", 26)
        if finding.measured:
            _draw_joint_space(pen, finding.measured, scale)
    width = max(picture.width, _LEAST_WIDTH)
    lines = [line for text in (*_captions(reading), *footer) for line in textwrap.wrap(text, width // _LETTER_WIDTH)]
    sheet = Image.new("RGB", (width, picture.height + 20 + _LINE_HEIGHT * len(lines)))
    sheet.paste(picture, ((width - picture.width) // 2, 0))
    ImageDraw.Draw(sheet).text((12, picture.height + 8), "\n".join(lines), "white", font_size=24)
    return sheet


def _draw_joint_space(pen: ImageDraw.ImageDraw, measured: JointSpace, scale: tuple[float, float]) -> None:
    outline = measured.on_film(measured.margins.outline()) * scale - 0.5  # Pillow counts from a pixel's centre
    pen.line([*outline.flat, *outline[0]], "cyan", 2)
    plateau = outline[:, 0].max() - outline[:, 0].min()
    for name, caliper in measured.calipers.items():
        ends = measured.on_film([caliper.femur, caliper.tibia]) * scale - 0.5
        pen.line([*ends.flat], "white", 3)
        for x, y in ends:
            pen.line([x - plateau / 60, y, x + plateau / 60, y], "white", 3)
        _label(pen, (ends[1, 0], ends[1, 1] + 14), name, "white", min(max(plateau / 9, 12), 22), "mt")


def _label(
    pen: ImageDraw.ImageDraw, place: tuple[float, float], text: str, colour: str, size: float, anchor: str = "la"
) -> None:
    pen.rectangle(pen.textbbox(place, text, anchor=anchor, font_size=size, stroke_width=5), fill="black")
    pen.text(place, text, colour, anchor=anchor, font_size=size)


def _captions(reading: FilmResult) -> Iterator[str]:
    """For each knee that lacks a box, or has a grade, a line; and then what the widths rest on."""
    bases = []
    for finding, row, remark in zip(reading.findings, reading.rows(), remarks(reading), strict=True):
        knee = f"{finding.side} knee".strip()
        if not finding.box:
            yield f"{knee}: not found, no grade"
        elif finding.measured and finding.measured.calipers:
            widths = (f"{it} {_width(row[f'jsw_{it}_mm'], row[f'jsw_{it}_pct'])}" for it in finding.measured.calipers)
            yield f"{knee}, minimum joint space width: {', '.join(widths)}"
            bases.append(f"Percentages are of the tibial plateau's width. {remark}")
        elif remark:
            yield f"{knee}: {remark}"
    yield from dict.fromkeys(bases)


def _width(mm: float | None, percent: float) -> str:
    return f"{percent:.1f}%" if mm is None else f"{mm:.1f} mm ({percent:.1f}%)"

"""A film with its findings drawn in, as the Secondary Capture shows it."""

import textwrap
from collections.abc import Iterator, Sequence

from PIL import Image, ImageDraw, ImageOps

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.outputs.drawing import film_heat, show_film, tint
from monai_siamgap.outputs.readouts import explanation, readouts
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.measurements import Shape

_SIDE, _LEAST_WIDTH = 1400, 520
_LETTER_WIDTH, _LINE_HEIGHT = 13, 28  # of the text below the film


def annotated_film(result: FilmResult, film: Radiograph, footer: Sequence[str]) -> Image.Image:
    """The film with each knee's box, map, grade and shapes, above the measured values and the lines of a ``footer``."""
    knees = [(knee, knee.whole_box) for knee in result.findings if knee.whole_box]
    picture = ImageOps.contain(show_film(film, knees[0][1], _SIDE), (_SIDE, _SIDE))
    picture = tint(picture, film_heat(result, picture.size))
    whole, pen = Box.whole(film.pixels), ImageDraw.Draw(picture)
    scale = picture.width / whole.width, picture.height / whole.height
    for knee, box in knees:
        box = box.scaled(*scale).within(Box(0, 0, picture.width - 1, picture.height - 1))
        verdict = "no grade" if knee.grade is None else f"KL-{knee.grade} ({knee.probabilities[knee.grade]:.0%})"
        pen.rectangle(box, outline="gold", width=3)
        _label(pen, (box.x0 + 8, max(box.y0 - 36, 6)), f"{knee.side} {verdict}".strip(), "gold", 26)
        for shape in (shape for found in knee.measurements.values() for shape in found.shapes):
            _draw(pen, shape, scale, box.width)
    width = max(picture.width, _LEAST_WIDTH)
    lines = [line for text in (*_captions(result), *footer) for line in textwrap.wrap(text, width // _LETTER_WIDTH)]
    sheet = Image.new("RGB", (width, picture.height + 20 + _LINE_HEIGHT * len(lines)))
    sheet.paste(picture, ((width - picture.width) // 2, 0))
    ImageDraw.Draw(sheet).text((12, picture.height + 8), "\n".join(lines), "white", font_size=24)
    return sheet


def _draw(pen: ImageDraw.ImageDraw, shape: Shape, scale: tuple[float, float], knee_width: float) -> None:
    points = shape.points * scale - 0.5  # Pillow counts from a pixel's centre
    if shape.kind != "caliper":
        pen.line([*points.flat], "cyan", 2)
        return
    pen.line([*points.flat], "white", 3)
    for x, y in points:
        pen.line([x - knee_width / 75, y, x + knee_width / 75, y], "white", 3)
    _label(pen, (points[-1, 0], points[-1, 1] + 14), shape.part, "white", min(max(knee_width / 11, 12), 22), "mt")


def _label(
    pen: ImageDraw.ImageDraw, place: tuple[float, float], text: str, colour: str, size: float, anchor: str = "la"
) -> None:
    pen.rectangle(pen.textbbox(place, text, anchor=anchor, font_size=size, stroke_width=5), fill="black")
    pen.text(place, text, colour, anchor=anchor, font_size=size)


def _captions(result: FilmResult) -> Iterator[str]:
    """A line for each knee that lacks a box, and for each measurement of a knee; and then what the values rest on."""
    explanations = []
    for knee in result.findings:
        name = f"{knee.side} knee".strip()
        if not knee.box:
            yield f"{name}: not found, no grade"
        for info in (info for info in result.measurements if info.name in knee.measurements):
            found = knee.measurements[info.name]
            if values := readouts(info, found):
                yield f"{name}, {info.title.lower()}: {', '.join(map(' '.join, values))}"
                explanations.append(explanation(info, found))
            elif found.remark:
                yield f"{name}: {found.remark}"
    yield from dict.fromkeys(explanations)

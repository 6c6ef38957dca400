"""Pictures of knees for people to look at."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.outputs.heat import tint
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.records.boxes import CROP_SIZE, Box
from monai_siamgap.transforms.pixels import resize
from monai_siamgap.transforms.polarity import is_negative_film


def overlay(crop: torch.Tensor, heat: torch.Tensor) -> Image.Image:
    """A standard crop with a Grad-CAM map laid over it."""
    return tint(Image.fromarray(crop[0].numpy()), heat[0].numpy())


def show_film(film: Radiograph, knee: Box, side: int) -> Image.Image:
    """A film in 8 bits with square pixels, at most ``side`` long, and with bone bright in a knee's box."""
    height, width = film.pixels.shape[0] * film.aspect, film.pixels.shape[1]
    shrink = min(side / max(height, width), 1)
    size = max(round(height * shrink), 1), max(round(width * shrink), 1)
    pixels = resize(torch.from_numpy(film.pixels)[None, None], size)[0, 0].numpy()
    if is_negative_film(film.pixels, knee):
        pixels = -pixels
    low, high = np.percentile(pixels[::4, ::4], (0.5, 99.8)).tolist()
    return Image.fromarray(((pixels - low) * (255 / (high - low or 1))).clip(0, 255).astype(np.uint8))


def film_heat(result: FilmResult, size: tuple[int, int] | None = None) -> np.ndarray:
    """The Grad-CAM maps of a film's knees, in their places on an image of the film's shape or of another ``size``."""
    assert result.film is not None
    whole = Box.whole(result.film.pixels)
    sheet = Image.new("F", size or (int(whole.width), int(whole.height)))
    for finding in result.findings:
        if finding.crop_box and finding.heat is not None:
            box = finding.crop_box.scaled(sheet.width / whole.width, sheet.height / whole.height)
            heat = Image.fromarray(finding.heat[0].numpy())
            heat = heat.resize((round(box.width), round(box.height)), Image.Resampling.BILINEAR)
            sheet.paste(heat, (round(box.x0), round(box.y0)))
    return np.asarray(sheet)


def film_mask(result: FilmResult, measurement: str) -> np.ndarray:
    """A measurement's masks of a film's knees, as one boolean mask of the film's shape."""
    assert result.film is not None
    height, width = result.film.pixels.shape
    mask = np.zeros((height, width), bool)
    for knee in result.findings:
        if (box := knee.crop_box) and (found := knee.measurements.get(measurement)) and found.mask is not None:
            on_crop = Image.fromarray(found.mask.astype(np.float32))
            extent = Box.whole(mask).shifted(-box.x0, -box.y0).scaled(CROP_SIZE / box.width, CROP_SIZE / box.height)
            on_film = on_crop.transform((width, height), Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR)
            mask |= np.asarray(on_film) > 0.5
    return mask


def contact_sheet(tiles: Sequence[tuple[Image.Image, str]], columns: int, side: int = 240) -> Image.Image:
    """Pictures in rows, each above its caption."""
    height = side + 26
    sheet = Image.new("RGB", (columns * side, math.ceil(len(tiles) / columns) * height))
    for index, (picture, caption) in enumerate(tiles):
        x, y = index % columns * side, index // columns * height
        picture = picture.copy()
        picture.thumbnail((side - 4, side - 4))
        sheet.paste(picture, (x + 2, y + 2))
        ImageDraw.Draw(sheet).text((x + 4, y + side + 1), caption, fill="white", font_size=15)
    return sheet

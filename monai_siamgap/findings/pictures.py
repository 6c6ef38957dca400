"""Pictures of knees for people to look at."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw

_HEAT_STOPS = (0.0, 0.5, 1.0)
_HEAT_COLOURS = ((120, 230, 255), (20, 50, 225), (140, 40, 40))  # red, green and blue: purple to red to yellow


def overlay(crop: torch.Tensor, heat: torch.Tensor) -> Image.Image:
    """A standard crop with a Grad-CAM map laid over it, clear where the map is low."""
    level = heat[0].numpy()
    colour = np.stack([np.interp(level, _HEAT_STOPS, channel) for channel in _HEAT_COLOURS], -1)
    opacity = 0.7 * np.clip(level * 1.5, 0, 1)[..., None]
    return Image.fromarray((crop[0, ..., None].numpy() * (1 - opacity) + colour * opacity).astype(np.uint8))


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

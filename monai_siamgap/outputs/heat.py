"""The colours of Grad-CAM maps. The page needs them before torch has loaded."""

import numpy as np
from PIL import Image

_HEAT_STOPS = (0.0, 0.5, 1.0)
_HEAT_COLOURS = ((120, 230, 255), (20, 50, 225), (140, 40, 40))  # red, green and blue: purple to red to yellow
_LEVELS = np.linspace(0, 1, 256)
_HEAT_PALETTE = np.column_stack(
    [*(np.interp(_LEVELS, _HEAT_STOPS, channel) for channel in _HEAT_COLOURS), 180 * np.minimum(_LEVELS * 1.5, 1)]
).astype(np.uint8)


def tint(picture: Image.Image, level: np.ndarray) -> Image.Image:
    """A picture under a Grad-CAM map of its size, which is clear where the map is low."""
    levels, tinted = Image.fromarray((255 * level).clip(0, 255).astype(np.uint8)), picture.convert("RGB")
    if place := levels.getbbox():
        colours = Image.fromarray(_HEAT_PALETTE.take(np.asarray(levels.crop(place)), 0))
        tinted.paste(colours, place, colours)
    return tinted

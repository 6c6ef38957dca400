"""The pixels that a DICOM file declares to be no part of the image: padding, and what its shutters hide."""

import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset
from scipy import ndimage

from monai_siamgap.radiographs.tags import numbers, text

_EDGES = ("LeftVertical", "UpperHorizontal", "RightVertical", "LowerHorizontal")


def hidden_pixels(stored: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """An ``[H, W]`` mask, or None if it would hide nothing, or everything."""
    masks = [_padding(stored, dataset)] if stored.ndim == 2 else []
    masks += [_shutter(shape, stored.shape[:2], dataset) for shape in text(dataset, "ShutterShape").split()]
    hidden = np.any([mask for mask in masks if mask is not None], 0)
    return hidden if hidden.any() and not hidden.all() else None


def _padding(stored: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """Padding reaches the image's edge. Burnt-out bone and metal may have the same value, and stay."""
    if not (limits := _values(dataset, "PixelPaddingValue")[:1]):
        return None
    limits += _values(dataset, "PixelPaddingRangeLimit")[:1]
    kind = f"{stored.dtype.kind}2"  # the tags' own sign is often the wrong one
    low, *_, high = sorted(np.array(limits * 2, np.int64).astype(kind).tolist())
    mask = (stored >= low) & (stored <= high)
    if not _rim(mask).any():
        return None
    parts = ndimage.label(mask)[0]
    is_outer = np.zeros(parts.max() + 1, bool)
    is_outer[_rim(parts)] = True
    return is_outer[parts] & mask


def _values(dataset: Dataset, keyword: str) -> list[float]:
    """A tag's numbers, unless one is beyond 16 bits, as no padding and no place on a film is."""
    found = numbers(dataset, keyword)
    return found if all(abs(it) <= 2**16 for it in found) else []


def _rim(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _shutter(shape: str, size: tuple[int, ...], dataset: Dataset) -> np.ndarray | None:
    """What lies outside one shutter. Its tags count rows and columns from 1."""
    sheet = Image.new("1", (size[1], size[0]), 1)
    pen = ImageDraw.Draw(sheet)
    edges = [edge - 1 for name in _EDGES for edge in _values(dataset, f"Shutter{name}Edge")]
    circle = _values(dataset, "CenterOfCircularShutter") + _values(dataset, "RadiusOfCircularShutter")
    corners = [place - 1 for place in _values(dataset, "VerticesOfThePolygonalShutter")]
    if shape == "RECTANGULAR" and len(edges) == 4 and edges[0] < edges[2] and edges[1] < edges[3]:
        pen.rectangle(edges, 0)
    elif shape == "CIRCULAR" and len(circle) == 3 and circle[2] > 0:
        y, x, radius = circle[0] - 1, circle[1] - 1, circle[2]
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), 0)
    elif shape == "POLYGONAL" and len(corners) >= 6:
        pen.polygon(list(zip(corners[1::2], corners[::2], strict=False)), 0)
    else:
        return None
    return np.asarray(sheet)

"""A knee's box on a film, and the pixels in it."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

CROP_SIZE, PATCH_SIZE = 299, 128
"""The sides of a knee's standard crop, and of the two patches that the network reads of it."""

PATCH_ROWS = slice(99, 99 + PATCH_SIZE)


class Box(NamedTuple):
    """Edges in pixels, from the image's top left corner. They may be fractional, and may lie outside the image."""

    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def whole(cls, pixels: np.ndarray) -> "Box":
        """The box around a whole ``[H, W]`` image."""
        return cls(0, 0, pixels.shape[1], pixels.shape[0])

    @property
    def width(self) -> float:
        return self.x1 - self.x0

    @property
    def height(self) -> float:
        return self.y1 - self.y0

    def scaled(self, across: float, down: float) -> "Box":
        """The same box on a resized image."""
        return Box(self.x0 * across, self.y0 * down, self.x1 * across, self.y1 * down)

    def shifted(self, across: float, down: float) -> "Box":
        """The same box, moved."""
        return Box(self.x0 + across, self.y0 + down, self.x1 + across, self.y1 + down)

    def rounded(self) -> "Box":
        """The same box in whole pixels."""
        return Box(*map(round, self))

    def turned(self, turns: int, image: "Box") -> "Box":
        """The same box after its whole ``image`` has made some quarter turns anticlockwise."""
        once = Box(self.y0, image.width - self.x1, self.y1, image.width - self.x0)
        return once.turned(turns - 1, Box(0, 0, image.height, image.width)) if turns % 4 else self

    def of(self, pixels: np.ndarray) -> np.ndarray:
        """A view of the pixels in a box that lies within the image."""
        return pixels[round(self.y0) : round(self.y1), round(self.x0) : round(self.x1)]

    def part(self, left: float, top: float, right: float, bottom: float) -> "Box":
        """The part between shares of the width and the height."""
        x, y, width, height = self.x0, self.y0, self.width, self.height
        return Box(x + left * width, y + top * height, x + right * width, y + bottom * height)

    def within(self, other: "Box") -> "Box":
        """The part that lies in another box, which has no area if they do not meet."""
        x0, y0 = max(self.x0, other.x0), max(self.y0, other.y0)
        return Box(x0, y0, max(x0, min(self.x1, other.x1)), max(y0, min(self.y1, other.y1)))

    def share_in(self, other: "Box") -> float:
        """How much of the area lies in another box."""
        common = self.within(other)
        return common.width * common.height / (self.width * self.height)

    def overlap(self, other: "Box") -> float:
        """The smaller of the shares that two boxes have in each other."""
        return min(self.share_in(other), other.share_in(self))

    def cut(self, pixels: np.ndarray, side: int) -> np.ndarray:
        """Resample the box of a float32 image to ``[side, side]``. Beyond the image, its edge is repeated."""
        margin = math.ceil(2 * max(self.width / side, self.height / side, 1))  # what the filter reaches
        left, top = math.floor(self.x0) - margin, math.floor(self.y0) - margin
        rows = np.arange(top, math.ceil(self.y1) + margin).clip(0, pixels.shape[0] - 1)
        columns = np.arange(left, math.ceil(self.x1) + margin).clip(0, pixels.shape[1] - 1)
        region = pixels[rows, columns[0] : columns[-1] + 1].take(columns - columns[0], 1)
        inside = (self.x0 - left, self.y0 - top, self.x1 - left, self.y1 - top)
        resized = Image.fromarray(region).resize((side, side), Image.Resampling.BICUBIC, inside)
        return np.array(resized)

"""Drawn things that the locator must know and the OAI crops lack: implants, screws, other bones, text."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

SIDE = 128
Random = np.random.Generator


class Sheet:
    """A grey sheet, drawn on in shares of its side."""

    def __init__(self) -> None:
        self.image = Image.new("L", (2 * SIDE, 2 * SIDE))
        self.pen = ImageDraw.Draw(self.image)

    def block(self, x: float, y: float, width: float, height: float, round_: float = 0, grey: float = 1) -> None:
        """A block about its centre, with corners rounded by a share of its shorter side."""
        corners = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2]) * 2 * SIDE
        radius = int(round_ * min(width, height) * SIDE * 0.9)
        self.pen.rounded_rectangle(corners.round().tolist(), radius, fill=int(255 * grey))

    def polygon(self, *points: tuple[float, float]) -> None:
        self.pen.polygon([(x * 2 * SIDE, y * 2 * SIDE) for x, y in points], fill=255)

    def line(self, start: np.ndarray, end: np.ndarray, width: float) -> None:
        self.pen.line([*(start * 2 * SIDE), *(end * 2 * SIDE)], fill=255, width=max(int(width * 2 * SIDE), 1))

    def pixels(self, blur: float = 1, turn: float = 0) -> np.ndarray:
        image = self.image.rotate(turn, Image.Resampling.BILINEAR).filter(ImageFilter.GaussianBlur(blur))
        return np.asarray(image.reduce(2), np.float32) / 255


def implant(random: Random) -> np.ndarray:
    """A replacement over a crop's joint: metal in the first plane, plastic insert in the second."""
    u = random.uniform
    metal, insert = Sheet(), Sheet()
    joint, gap = u(0.53, 0.6), u(0.01, 0.11)
    plate = joint + gap + 0.02
    kind = random.choice(["total", "partial", "patellofemoral"], p=[0.35, 0.55, 0.1])
    if kind == "patellofemoral":  # a shield over the trochlea, and nothing on the tibia
        x, width, top = 0.5 + u(-0.06, 0.06), u(0.26, 0.45), u(0.1, 0.25)
        metal.block(x, top + 0.09, width, u(0.16, 0.26), u(0.5, 1))
        metal.polygon((x - width / 2, top + 0.12), (x + width / 2, top + 0.12), (x + u(-0.04, 0.04), u(0.44, 0.52)))
        return np.stack([metal.pixels(u(0.4, 1.6), u(-10, 10)), insert.pixels()])
    if kind == "total":
        width, height = u(0.64, 0.84), u(0.2, 0.34)
        for x in (0.5 - 0.29 * width, 0.5 + 0.29 * width):
            metal.block(x, joint - height / 2, 0.42 * width, height, u(0.4, 1))
        metal.block(0.5, joint - height / 2 - u(0, 0.07), 0.6 * width, 0.8 * height, 0.4)
        metal.block(0.5 + u(-0.06, 0.06), joint - height, u(0.5, 0.8) * width, u(0.2, 0.55), u(0.6, 1))
        middle, tray, stem = 0.5, width * u(0.92, 1.1), u(0.12, 0.45)
    else:
        middle, tray, stem = 0.5 + random.choice([-1, 1]) * u(0.17, 0.29), u(0.2, 0.35), u(0, 0.1)
        height, width, x = u(0.09, 0.36), u(0.12, 0.26), middle + u(-0.04, 0.04)
        metal.block(x, joint - height / 2, width, height, u(0.5, 1))
        if random.random() < 0.4:  # a peg
            metal.block(x, joint - height, width * u(0.15, 0.3), u(0.08, 0.2), 1)
    insert.block(middle, joint + gap / 2, tray, gap + 0.02)
    if random.random() < 0.85:  # some tibial parts are all plastic
        metal.block(middle, plate, tray, u(0.018, 0.07), u(0, 0.5))
        metal.block(middle, plate + stem / 2, tray * u(0.08, 0.22), stem + 0.01, u(0, 1))
        if random.random() < 0.6:
            wing = tray * u(0.15, 0.35)
            metal.polygon((middle - wing, plate), (middle + wing, plate), (middle, plate + stem * u(0.6, 1)))
    blur, turn = u(0.4, 1.6), u(-8, 8)
    return np.stack([metal.pixels(blur, turn), insert.pixels(3, turn)])


def hardware(random: Random) -> np.ndarray:
    """Screws, wires and staples, which do not stop a knee from being graded. The planes are those of an implant."""
    metal = Sheet()
    for _ in range(random.integers(1, 5)):
        start = np.array([random.uniform(0.1, 0.9), random.choice([0.3, 0.8]) + random.uniform(-0.13, 0.13)])
        metal.line(start, start + random.normal(size=2) * (0.2, 0.08), random.uniform(0.008, 0.055))
    return np.stack([metal.pixels(), np.zeros((SIDE, SIDE), np.float32)])


def clouds(random: Random, roughness: float) -> np.ndarray:
    """Noise of unit variance: white at a roughness of 0, ever smoother above."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(SIDE), np.fft.fftfreq(SIDE))) + 1 / SIDE
    field = np.fft.irfft2(np.fft.rfft2(random.normal(size=(SIDE, SIDE))) / frequency**roughness)
    return (field - field.mean()) / field.std()


def _as_bone(random: Random, shape: np.ndarray) -> np.ndarray:
    """How a bone of some outline shows on a film: thicker in the middle, with a bright cortex and a grain."""
    depth = ndimage.distance_transform_edt(shape > 0.5)
    body = np.minimum(depth / random.uniform(2, 25), 1) ** 0.5
    cortex = np.exp(-depth / random.uniform(1, 5)) * random.uniform(0, 0.9)
    return ndimage.gaussian_filter((body + cortex) * (depth > 0), 0.7) * (1 + 0.08 * clouds(random, 1.2))


def _limb(random: Random) -> np.ndarray:
    """Shafts that end in knobs and meet or cross, as in fingers, elbows, ankles and knees seen from the side."""
    u, film = random.uniform, np.zeros((SIDE, SIDE))
    for column in 0.5 + np.arange(count := random.choice([1, 1, 1, 2, 3, 4])) / count - (count - 1) / (2 * count):
        meeting, gap = u(0.4, 0.7), u(-0.06, 0.04)
        for direction in (-1, 1):
            sheet, width, height = Sheet(), u(0.4, 0.9) / count, u(0.2, 0.6) / count**0.5
            sheet.block(column + u(-0.06, 0.06), meeting + direction * (height / 2 + gap), width, height, u(0.3, 1.1))
            sheet.block(column, meeting + direction * 0.6, width * u(0.35, 0.8), 1.0)
            film += _as_bone(random, sheet.pixels(u(2, 12), random.normal() * 18)) * u(0.6, 1)
    return film


def _spine(random: Random) -> np.ndarray:
    sheet, step, width = Sheet(), random.uniform(0.15, 0.6), random.uniform(0.3, 0.9)
    for y in np.arange(-random.uniform(0, step), 1.3, step):
        sheet.block(0.5 + random.normal() * 0.015, y, width, step * random.uniform(0.7, 0.93), random.uniform(0.1, 0.7))
    return _as_bone(random, sheet.pixels(3, random.normal() * 10))


def _arcs(random: Random) -> np.ndarray:
    """Ribs, domes and rims."""
    y, x = np.mgrid[:SIDE, :SIDE] / SIDE
    across = np.abs(x - 0.5) if random.random() < 0.6 else x
    rings = np.sin(np.hypot(across - random.uniform(-0.3, 0.8), y - random.uniform(0, 2)) * random.uniform(4, 50))
    return _as_bone(random, rings) * random.uniform(0.3, 1) + np.exp(-((x - 0.5) ** 2) / 0.03) * random.uniform(0, 2)


def _blobs(random: Random) -> np.ndarray:
    return sum(_as_bone(random, clouds(random, random.uniform(2, 3.5))) for _ in range(random.integers(1, 4)))  # type: ignore[return-value]


def _print(random: Random) -> np.ndarray:
    sheet, size = Sheet(), int(np.exp(random.uniform(2.3, 5.3)))
    for y in range(0, 2 * SIDE, int(size * random.uniform(1, 2))):
        text = "".join(random.choice(list(string.ascii_letters + string.digits + "    ~-_"), 30))
        sheet.pen.text((random.uniform(-20, 60), y), text, fill=255, font_size=size)
    return sheet.pixels(random.uniform(0, 2))


def _panels(random: Random) -> np.ndarray:
    sheet = Sheet()
    for _ in range(random.integers(1, 9)):
        x, y, width, height, round_, grey = random.random(6)
        sheet.block(x, y, width + 0.02, height + 0.02, round_**2, grey)
    return sheet.pixels(random.uniform(0, 4), random.choice([0, random.normal() * 30]))


def stranger(random: Random) -> np.ndarray:
    """A picture within 0 and 1 of something that is no frontal knee."""
    draw = [_limb, _limb, _limb, _spine, _spine, _arcs, _blobs, _blobs, _print, _panels, None][random.integers(11)]
    if draw is None:
        picture = clouds(random, random.uniform(0, 2.5))
    else:
        picture = draw(random) + clouds(random, random.uniform(1.5, 3)) * random.uniform(0.01, 0.5) ** 1.5
    return ((picture - picture.min()) / np.ptp(picture)).astype(np.float32)

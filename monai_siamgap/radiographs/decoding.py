"""A DICOM file's pixel data to its stored values.

Every transfer syntax is decoded here by imagecodecs, and not by pydicom, whose results differ with its version and
with the plug-ins that happen to be installed.
"""

import struct
import zlib
from collections.abc import Callable

import imagecodecs
import numpy as np
from pydicom import Dataset
from pydicom.uid import UID

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.radiographs.damage import DAMAGED, decoding
from monai_siamgap.radiographs.radiograph import check_size
from monai_siamgap.radiographs.tags import number, text

_ROOT = "1.2.840.10008.1.2"
_BIG_ENDIAN, _RLE = f"{_ROOT}.2", f"{_ROOT}.5"
_UNENCAPSULATED = ("", _ROOT, f"{_ROOT}.1", f"{_ROOT}.1.99", _BIG_ENDIAN)
_WRAPPERS: dict[str, Callable[[bytes], bytes]] = {
    f"{_ROOT}.1.98": bytes,
    f"{_ROOT}.8.1": lambda it: zlib.decompress(it, -15),
}


def _jpeg(stream: bytes) -> np.ndarray:
    if b"\xff\xd9" not in stream[stream.rfind(b"\xff\xda") :]:  # libjpeg would fill the rest with grey
        raise ValueError("the JPEG stream is cut short")
    return imagecodecs.jpeg8_decode(stream)


def _rle(stream: bytes, kind: str) -> bytes | bytearray:
    count, *starts = struct.unpack_from("<16I", stream)
    edges = [64, *starts[:count], len(stream)]
    if not 0 < count < 16 or edges != sorted(edges):  # the decoder would crash the process
        raise ValueError("the RLE segments are out of order")
    return imagecodecs.dicomrle_decode(stream, kind)


_THREADED = (imagecodecs.jpeg2k_decode, imagecodecs.jpegxl_decode)
_CODECS: dict[str, Callable[..., np.ndarray]] = {
    f"{_ROOT}.4.{number}": codec
    for codec, numbers in (
        (_jpeg, (50, 51, 53, 55, 57, 70)),
        (imagecodecs.jpegls_decode, (80, 81)),
        (imagecodecs.jpeg2k_decode, (90, 91, 92, 93, 201, 202, 203)),  # from 201 on, HTJ2K
        (imagecodecs.jpegxl_decode, (110, 111, 112)),
    )
    for number in numbers
}

READABLE_SYNTAXES = frozenset({*_UNENCAPSULATED, *_WRAPPERS, _RLE, *_CODECS}) - {""}
"""The transfer syntaxes that are decoded here."""
LOSSLESS_SYNTAXES = READABLE_SYNTAXES.difference(_CODECS).union(
    f"{_ROOT}.4.{number}" for number in (57, 70, 80, 90, 92, 110, 201, 202)
)
"""Those of them that cannot have changed a pixel."""


def stored_values(dataset: Dataset, threads: int = 1) -> np.ndarray:
    """The one frame as integers: ``[H, W]``, or ``[H, W, 3]`` in RGB.

    Raises:
        Refusal: if they are damaged, or the transfer syntax or the pixels' type is not one of radiography's.
    """
    syntax, allocated = text(dataset.file_meta, "TransferSyntaxUID"), int(number(dataset, "BitsAllocated"))
    if not allocated:  # pydicom gives no tags at all for a file that ends within compressed pixels
        raise Refusal(ReasonCode.DAMAGED, DAMAGED)
    if syntax and syntax not in READABLE_SYNTAXES:
        raise _unsupported(f"its transfer syntax ({UID(syntax[:64]).name})")
    if allocated not in (8, 16, 32) or "FloatPixelData" in dataset:
        raise _unsupported(f"its type of pixel ({allocated} bits)")
    pixels = _decoded(dataset, syntax, allocated, threads)
    return _significant_bits(pixels, dataset, is_compressed=syntax in _CODECS) if pixels.ndim == 2 else pixels


@decoding()
def _decoded(dataset: Dataset, syntax: str, allocated: int, threads: int) -> np.ndarray:
    if syntax in _CODECS:
        codec = _CODECS[syntax]
        try:
            pixels = codec(_frame(dataset.PixelData), **({"numthreads": threads} if codec in _THREADED else {}))
        except MemoryError as error:
            if len(shape := getattr(error, "shape", ())) > 1:  # NumPy tells what size the stream claimed
                check_size(shape[:2])
            raise
    elif syntax == _RLE:
        planes = _rle(_frame(dataset.PixelData), f"u{allocated // 8}")
        pixels = _arranged(np.frombuffer(planes, f"u{allocated // 8}"), dataset, by_plane=True)
    else:
        content = _WRAPPERS[syntax](_frame(dataset.PixelData)) if syntax in _WRAPPERS else dataset.PixelData
        is_swapped = syntax == _BIG_ENDIAN and allocated == 8 and dataset["PixelData"].VR == "OW"
        content = np.frombuffer(content, "u2").byteswap().tobytes() if is_swapped else content
        cells = np.frombuffer(content, f"{'>' if syntax == _BIG_ENDIAN else '<'}u{allocated // 8}")
        cells = cells.astype(f"u{allocated // 8}", copy=False)
        pixels = _arranged(cells, dataset, by_plane=number(dataset, "PlanarConfiguration") == 1)
    check_size(pixels.shape[:2])
    return pixels


def _unsupported(what: str) -> Refusal:
    return Refusal(ReasonCode.UNSUPPORTED, f"the DICOM file cannot be decoded for {what}; export it uncompressed")


def _frame(content: bytes) -> bytes:
    """The fragments of encapsulated pixel data, joined. The first item is the table of offsets."""
    items, start = [], 0
    while content[start : start + 4] == b"\xfe\xff\x00\xe0":
        (length,) = struct.unpack_from("<I", content, start + 4)
        items.append(content[start + 8 : (start := start + 8 + length)])
    return b"".join(items[1:])


def _arranged(cells: np.ndarray, dataset: Dataset, by_plane: bool) -> np.ndarray:
    """Rows and columns of uncompressed cells. Of luminance and chrominance, the first is the picture."""
    rows, columns, samples = dataset.Rows, dataset.Columns, int(number(dataset, "SamplesPerPixel", 1))
    colours = text(dataset, "PhotometricInterpretation")
    if colours == "YBR_FULL_422":
        return cells[: 2 * rows * columns].reshape(rows, -1, 4)[..., :2].reshape(rows, columns)
    cells = cells[: rows * columns * samples]
    planes = cells.reshape(samples, rows, columns) if by_plane else np.moveaxis(cells.reshape(rows, columns, -1), 2, 0)
    return planes[0] if samples == 1 or colours.startswith("YBR") else np.moveaxis(planes, 0, 2)


def _significant_bits(pixels: np.ndarray, dataset: Dataset, is_compressed: bool) -> np.ndarray:
    """The value that Bits Stored, High Bit and Pixel Representation describe within each cell."""
    width, is_signed = 8 * pixels.itemsize, number(dataset, "PixelRepresentation") == 1
    stored = min(max(int(number(dataset, "BitsStored")), 0) or width, width)
    below = min(int(number(dataset, "HighBit")) + 1, width) - stored
    cells, kind = pixels.view(f"u{pixels.itemsize}"), f"{'i' if is_signed else 'u'}{pixels.itemsize}"
    if below > 0:
        # Encoders often move the value down to bit 0, and leave High Bit as it was.
        is_moved = (cells & (2**below - 1)).any() and np.ptp(cells.view(kind).astype(np.int64)) < 2**stored
        if not is_moved:
            return (cells << (width - stored - below)).view(kind) >> (width - stored)
    if stored == width or (is_compressed and pixels.dtype == kind):
        return cells.view(kind)  # a lossy codec may overshoot the stored bits, and masking would turn white into black
    return (cells << (width - stored)).view(kind) >> (width - stored)

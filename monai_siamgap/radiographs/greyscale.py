"""DICOM's greyscale pipeline (PS3.4, N.2): stored values to the greys that the file describes, with bone bright."""

import numpy as np
from pydicom import Dataset
from scipy.special import expit

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.radiographs.radiograph import to_grey
from monai_siamgap.radiographs.tags import number, numbers, text, values

_FOR_PROCESSING = "1.2.840.10008.5.1.4.1.1.1.1.1"


def to_presentation(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    """``[H, W]`` float32 on any scale. Linear windows are left out: they only clip, and each hospital sets its own."""
    colours = text(dataset, "PhotometricInterpretation")
    if colours == "PALETTE COLOR":
        tables = [f"{colour}PaletteColorLookupTable" for colour in ("Red", "Green", "Blue")]
        return to_grey(np.stack([_required(_look_up(stored, dataset, it), "palette") for it in tables], -1))
    if stored.ndim == 3:
        return to_grey(stored)
    intent, kind = text(dataset, "PresentationIntentType"), text(dataset, "SOPClassUID")
    is_raw = intent == "FOR PROCESSING" or (kind == _FOR_PROCESSING and not intent)
    if is_raw and text(dataset, "PixelIntensityRelationship") != "LOG":
        return _attenuation(stored, dataset)
    pixels = _modality(stored, dataset)
    pixels = pixels if is_raw else _values_of_interest(pixels, dataset)
    # Where both tags are set, they describe the same inversion.
    if colours == "MONOCHROME1" or text(dataset, "PresentationLUTShape") == "INVERSE":
        pixels *= -1
    return pixels


def _attenuation(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    """A detector's values grow with the X-rays that reach it; a radiograph shows their logarithm."""
    intensity = stored.astype(np.float32)
    if number(dataset, "PixelIntensityRelationshipSign", 1) < 0:
        intensity = np.float32(2 ** min(number(dataset, "BitsStored", 16), 32) - 1) - intensity
    return -np.log(intensity.clip(min=1))


def _modality(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    for table in values(dataset, "ModalityLUTSequence")[:1]:
        return _required(_look_up(stored, table, "LUT"), "modality LUT")
    pixels = stored.astype(np.float32)
    if (slope := number(dataset, "RescaleSlope") or 1) != 1:
        pixels *= slope
    if intercept := number(dataset, "RescaleIntercept"):
        pixels += intercept
    return pixels


def _values_of_interest(pixels: np.ndarray, dataset: Dataset) -> np.ndarray:
    for table in values(dataset, "VOILUTSequence"):
        if (looked_up := _look_up(pixels.round(), table, "LUT")) is not None:
            return looked_up
    centre, width = numbers(dataset, "WindowCenter"), number(dataset, "WindowWidth")
    if text(dataset, "VOILUTFunction") == "SIGMOID" and centre and width > 0:
        return expit((pixels - centre[0]) * (4 / width))
    return pixels


def _look_up(pixels: np.ndarray, item: Dataset, name: str) -> np.ndarray | None:
    """Apply the table ``{name}Data``, unless it is malformed."""
    descriptor, data = numbers(item, f"{name}Descriptor"), values(item, f"{name}Data")
    if len(descriptor) != 3 or abs(descriptor[1]) >= 2**16 or not data:
        return None
    count, first = int(descriptor[0]) % 2**16 or 2**16, int(descriptor[1])
    if first >= 2**15 > pixels.max():  # a negative value that was written unsigned
        first -= 2**16
    if isinstance(data[0], bytes):
        is_packed = len(data[0]) < 2 * count - 1 and descriptor[2] <= 8
        words = ">u2" if getattr(item, "read_little_endian", None) is False else "<u2"
        data = np.frombuffer(data[0], *(("u1",) if is_packed else (words, len(data[0]) // 2))).tolist()
    try:
        table = np.asarray(data[:count], np.float32).reshape(count)
    except (TypeError, ValueError, OverflowError):  # its values are too few, or no numbers
        return None
    return table.take(pixels.astype(np.int32) - first, mode="clip")


def _required(pixels: np.ndarray | None, what: str) -> np.ndarray:
    if pixels is None:
        raise Refusal(ReasonCode.DAMAGED, f"the DICOM file's {what} is malformed; export the image again")
    return pixels

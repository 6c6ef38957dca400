"""Random ways to spoil a file."""

import io
import struct

import pydicom
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from tests.radiographs.formats import UNSCRAMBLE, item, lookup_table
from tests.support import dicom

_COLOURS = [f"{colour}PaletteColorLookupTable" for colour in ("Red", "Green", "Blue")]
_EDGES = {"LeftVertical": 5, "RightVertical": 60, "UpperHorizontal": 5, "LowerHorizontal": 60}
_GROUPS = [
    {"ModalityLUTSequence": lookup_table(UNSCRAMBLE)},
    {"VOILUTSequence": lookup_table(UNSCRAMBLE, -100, "US"), "RescaleSlope": 2, "RescaleIntercept": -100},
    {"VOILUTFunction": "SIGMOID", "WindowCenter": 100, "WindowWidth": 80},
    {"PresentationIntentType": "FOR PROCESSING", "PixelIntensityRelationshipSign": -1, "BitsStored": 8},
    {"PhotometricInterpretation": "PALETTE COLOR"}
    | {f"{it}Descriptor": [256, 0, 16] for it in _COLOURS}
    | {f"{it}Data": UNSCRAMBLE.astype("<u2").tobytes() for it in _COLOURS},
    {"ShutterShape": "RECTANGULAR"} | {f"Shutter{name}Edge": at for name, at in _EDGES.items()},
    {"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [30, 30], "RadiusOfCircularShutter": 25},
    {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [1, 1, 1, 60, 60, 1]},
    {"PixelPaddingValue": 0, "PixelPaddingRangeLimit": 40},
    {"PixelSpacing": [0.1, 0.1], "ImagerPixelSpacing": [0.12, 0.12], "PixelAspectRatio": [1, 1]},
    {"PatientOrientation": ["F", "R"], "ImageOrientationPatient": [0, 0, -1, -1, 0, 0]},
    {"ViewCodeSequence": item(CodeValue="1", CodeMeaning="AP"), "ViewPosition": "AP", "ImageLaterality": "R"},
    {"StudyDate": "20240229", "AcquisitionDateTime": "20240229120000", "PatientID": "7", "AccessionNumber": "8"},
    {"Rows": 64, "Columns": 64, "NumberOfFrames": 1, "SamplesPerPixel": 1, "PlanarConfiguration": 0},
    {"BitsAllocated": 8, "BitsStored": 7, "HighBit": 7, "PixelRepresentation": 1},
]
_NUMBERS = [0, 1, -1, 2, 3, 16, 255, 256, 0.5, 2**15, 2**16 - 1, 2**31, -(2**31), 1e30, -1e30, 1e99, 1e-99]
_WORDS = ["", " ", "nan", "inf", "1e999", "9" * 400, "1,5", "00000000", "99999999", "jan 1 99999999999", "\0", "é", "²"]
_KINDS = {"US": "H", "SS": "h", "UL": "I", "SL": "i", "FD": "d"}


def with_odd_bytes(content, random):
    """A file with a few bytes changed, added or lost, mostly where its headers are; and perhaps cut short."""
    content = bytearray(content)
    for _ in range(random.choice([1, 1, 2, 8])):
        at = random.randrange(min(len(content), random.choice([40, 400, 1200, len(content)])))
        at = at if random.random() < 0.9 else len(content) - 1 - at
        new = random.choice([random.randbytes(1), random.randbytes(4), b"\0" * 2, b"\xff" * 4, b"\x7f", b"9", b"-"])
        content[at : at + (len(new) if random.random() < 0.9 else random.randrange(9))] = new
    return bytes(content if random.random() < 0.9 else content[: random.randrange(len(content))])


def with_odd_tags(pixels, random):
    """A DICOM file of 8-bit pixels with a LUT, a palette, a shutter or the like, of which some tags make no sense."""
    tags = random.choice(_GROUPS) | random.choice(_GROUPS)
    dicom(pixels, **tags).save_as(stream := io.BytesIO(), enforce_file_format=True)
    dataset = pydicom.dcmread(io.BytesIO(stream.getvalue()))
    places = [(dataset, Tag(name)) for name in tags]
    places += [(it, tag) for name in tags if "Sequence" in name for it in dataset[name] for tag in list(it.keys())]
    for owner, tag in random.sample(places, random.choice([1, 1, 2])):
        count = owner[tag].VM if random.random() < 0.7 else random.randrange(8)
        vr = random.choice([dictionary_VR(tag)[:2], "DS", "DS", random.choice([*_KINDS, "OW", "UN", "LO", "PN", "SQ"])])
        value = _odd_value(vr, count, random)
        owner._dict[tag] = RawDataElement(tag, vr, len(value), value, 0, False, True)  # pydicom would mend or refuse it
    dataset.save_as(stream := io.BytesIO())
    return stream.getvalue()


def _odd_value(vr, count, random):
    numbers = random.choices(_NUMBERS, k=count)
    if random.random() < 0.1:
        return random.randbytes(2 * count)
    if vr == "FD":
        return struct.pack(f"<{count}d", *numbers)
    if vr in _KINDS:
        size = struct.calcsize(_KINDS[vr])
        return b"".join((int(it) % 256**size).to_bytes(size, "little") for it in numbers)
    text = "\\".join(str(it) if random.random() < 0.8 else random.choice(_WORDS) for it in numbers).encode("latin-1")
    return text + b" " * (len(text) % 2)

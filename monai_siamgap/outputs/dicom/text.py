"""Text as bytes, which pydicom writes as they are. It alters text that it has decoded by a wrong character set."""

import unicodedata
from pathlib import Path

import pydicom
from pydicom import DataElement, Dataset, config
from pydicom.tag import BaseTag
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, MAX_VALUE_LEN, PersonName

from monai_siamgap.radiographs.tags import silence_pydicom

_LOOK_ALIKES = str.maketrans(
    {"×": "x", "μ": "u", "ß": "ss", "°": " deg", "±": "+/-", "≤": "<=", "≥": ">=", "–": "-", "—": "-", "−": "-"}  # noqa: RUF001
)


def verbatim(tag: BaseTag, vr: str, value: bytes) -> DataElement:
    """A text tag that has these bytes in any character set and transfer syntax."""
    name = PersonName(value, validation_mode=config.IGNORE) if vr == "PN" else None
    return DataElement(tag, vr, value if name is None else name, already_converted=True)


def to_ascii(element: DataElement) -> None:
    """Spell a tag's text in ASCII, which all character sets share."""
    if element.VR in CUSTOMIZABLE_CHARSET_VR and element.VM:
        texts = [str(text) for text in (element.value if element.VM > 1 else [element.value])]
        if not "".join(texts).isascii():
            element.value = [_ascii(text)[: MAX_VALUE_LEN.get(element.VR)] for text in texts]


def _ascii(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).translate(_LOOK_ALIKES)
    return "".join(it for it in letters if not unicodedata.combining(it)).encode("ascii", "replace").decode()


def read_verbatim(path: Path) -> Dataset:
    """A result, ready to be sent in any uncompressed transfer syntax with the bytes of its text unchanged."""
    with silence_pydicom():
        return _keep_bytes(pydicom.dcmread(path))


def _keep_bytes(dataset: Dataset) -> Dataset:
    for element in list(dataset.elements()):
        if element.VR == "SQ":
            for item in dataset[element.tag].value:
                _keep_bytes(item)
        elif element.VR in CUSTOMIZABLE_CHARSET_VR and element.is_raw:
            dataset.add(verbatim(element.tag, element.VR, element.value or b""))
    return dataset

"""The tags that DICOM results take over from their source, which may be malformed in any way."""

import re
from contextlib import suppress
from datetime import date

from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VM, dictionary_VR, keyword_for_tag
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import BaseTag
from pydicom.uid import JPEGBaseline8Bit, JPEGExtended12Bit
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, STR_VR, validate_value

from monai_siamgap.outputs.dicom.text import verbatim
from monai_siamgap.radiographs.tags import as_read

SOURCE_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
_GROUPS = {0x0008, 0x0010, 0x0012, 0x0020, 0x0028, 0x0032, 0x0038, 0x0040}  # patient, study and image
# A PACS files a result by these, so they stay as they are even where they break the standard.
_IDENTIFIERS = {*SOURCE_UIDS, "PatientID", "PatientName", "IssuerOfPatientID", "AccessionNumber"}
_CHOICES = {
    "PatientSex": {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O", "OTHER": "O"},
    "BurnedInAnnotation": {"YES": "YES", "Y": "YES", "NO": "NO", "N": "NO"},
    "LossyImageCompression": {"01": "01", "1": "01"},  # a lossless copy may gain a 00, and is still the same film
}
_FREE_TEXT = ("LT", "ST", "UT")
_CONTROLS = re.compile(rb"[\x00-\x1a\x1c-\x1f]")  # all but the escape, which switches character sets

CharacterSet = str | list[str] | None


def sanitize_tags(header: Dataset) -> Dataset:
    """A copy of the standard tags about patient, study and image. Text keeps its bytes and its character set.

    A malformed value is mended where its meaning is plain, and else left out.
    """
    header = as_read(header)
    tags = _sanitized(header, [tag for tag in header.keys() if tag.group in _GROUPS], None)  # noqa: SIM118 (would parse all)
    with suppress(AttributeError):
        if header.file_meta.TransferSyntaxUID in (JPEGBaseline8Bit, JPEGExtended12Bit):
            tags.LossyImageCompression = "01"
    return tags


def encode_tag(element: DataElement, character_set: CharacterSet = None) -> bytes:
    """A tag's number and length, in eight bytes, and then its value."""
    stream = DicomBytesIO()
    stream.is_little_endian = stream.is_implicit_VR = True
    write_data_element(stream, element, character_set)
    return stream.getvalue()


def _sanitized(dataset: Dataset, tags: list[BaseTag], character_set: CharacterSet) -> Dataset:
    clean = Dataset()
    for tag in sorted(tag for tag in tags if not tag.is_private):
        with suppress(Exception):  # pydicom has an error of its own for each way in which a tag can be wrong
            is_text = dictionary_VR(tag) in CUSTOMIZABLE_CHARSET_VR
            element = _as_stored(dataset, tag, character_set) if is_text else _mended(dataset[tag], character_set)
            encode_tag(element)
            if element.keyword == "SpecificCharacterSet" and not (character_set := element.value):
                continue
            clean.add(element)
    return clean


def _as_stored(dataset: Dataset, tag: BaseTag, character_set: CharacterSet) -> DataElement:
    stored, vr = dataset.get_item(tag), dictionary_VR(tag)
    value = stored.value if stored.is_raw else encode_tag(dataset[tag], character_set)[8:]
    if keyword_for_tag(tag) not in _IDENTIFIERS:
        _mended(dataset[tag], character_set)  # raises if it is malformed
        value = value if vr in _FREE_TEXT else _CONTROLS.sub(b" ", value)
    return verbatim(tag, vr, value)


def _mended(element: DataElement, character_set: CharacterSet) -> DataElement:
    tag, keyword, vr = element.tag, element.keyword, dictionary_VR(element.tag)
    if vr == "SQ":
        return DataElement(tag, vr, [_sanitized(item, list(item.keys()), character_set) for item in element.value])
    if keyword == "SpecificCharacterSet":  # even a misspelt one, so that a PACS reads film and results alike
        return DataElement(tag, vr, element.value, validation_mode=config.IGNORE)
    if vr not in STR_VR:
        return DataElement(tag, vr, element.value, validation_mode=config.RAISE)
    values = [_text(it, vr) for it in (element.value if element.VM > 1 else [element.value] * element.VM)]
    if vr == "UI" and dictionary_VM(tag) == "1":
        values = [value for value in values if value][:1]
    if keyword in _CHOICES:
        values = [_CHOICES[keyword][value.upper()] for value in values]
    if keyword not in _IDENTIFIERS:
        if values and dictionary_VM(tag).isdigit() and len(values) != int(dictionary_VM(tag)):
            raise ValueError("the wrong number of values")
        for value in values:
            validate_value(vr, value, config.RAISE)
    return DataElement(tag, vr, "\\".join(values), validation_mode=config.IGNORE)


def _text(value: object, vr: str) -> str:
    text = (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip(" \0")
    if vr == "DA" and text:
        return date.fromisoformat(re.sub("[./]", "-", text)).isoformat().replace("-", "")
    if vr in _FREE_TEXT:
        return text
    text = re.sub(r"[\x00-\x1f]", " ", text)
    return {"TM": text.replace(":", ""), "CS": text.upper(), "DS": text.replace(",", ".")}.get(vr, text)

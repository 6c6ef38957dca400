"""The tags that DICOM results take over from their source, which may be malformed in any way."""

import re
from contextlib import suppress
from datetime import date

from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VM, dictionary_VR
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import BaseTag
from pydicom.uid import JPEGBaseline8Bit, JPEGExtended12Bit
from pydicom.valuerep import STR_VR, validate_value

SOURCE_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
_GROUPS = {0x0008, 0x0010, 0x0012, 0x0020, 0x0028, 0x0032, 0x0038, 0x0040}  # patient, study and image
# A PACS files a result by these, so they stay as they are even where they break the standard.
_IDENTIFIERS = {*SOURCE_UIDS, "PatientID", "PatientName", "IssuerOfPatientID", "AccessionNumber"}
_CHOICES = {
    "PatientSex": {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O", "OTHER": "O"},
    "BurnedInAnnotation": {"YES": "YES", "Y": "YES", "NO": "NO", "N": "NO"},
    "LossyImageCompression": {"00": "00", "0": "00", "01": "01", "1": "01"},
}


def sanitize_tags(header: Dataset) -> Dataset:
    """A copy of the standard tags about patient, study and image, which can be written as UTF-8.

    A malformed value is mended where its meaning is plain, and else left out.
    """
    tags = _sanitized(header, [tag for tag in header.keys() if tag.group in _GROUPS])  # noqa: SIM118 (would parse all)
    with suppress(AttributeError):
        if header.file_meta.TransferSyntaxUID in (JPEGBaseline8Bit, JPEGExtended12Bit):
            tags.LossyImageCompression = "01"
    return tags


def _sanitized(dataset: Dataset, tags: list[BaseTag]) -> Dataset:
    clean = Dataset()
    for tag in tags:
        if not tag.is_private and tag != "SpecificCharacterSet":
            with suppress(Exception):  # pydicom has an error of its own for each way in which a tag can be wrong
                element = _mended(dataset[tag])
                trial = DicomBytesIO()
                trial.is_little_endian, trial.is_implicit_VR = True, False
                write_data_element(trial, element, "ISO_IR 192")
                clean.add(element)
    return clean


def _mended(element: DataElement) -> DataElement:
    tag, keyword, vr = element.tag, element.keyword, dictionary_VR(element.tag)
    if vr == "SQ":
        return DataElement(tag, vr, [_sanitized(item, list(item.keys())) for item in element.value])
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
    if vr in ("LT", "ST", "UT"):
        return text
    text = re.sub(r"[\x00-\x1f]", " ", text)
    return {"TM": text.replace(":", ""), "CS": text.upper(), "DS": text.replace(",", ".")}.get(vr, text)

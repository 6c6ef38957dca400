"""Whose the DICOM results are, and which results are the same."""

import copy
import json
import pickle
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.tag import Tag
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, evt

from monai_siamgap.anatomy import FilmResult, Finding
from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.outputs.dicom.text import read_verbatim, verbatim
from monai_siamgap.outputs.dicom.writing import write_dicom_results, write_refusal_report
from monai_siamgap.radiographs import read_radiograph
from monai_siamgap.radiographs.tags import read_header, values
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.films import ReportId
from monai_siamgap.records.measurements import Column, MeasurementInfo, MeasurementResult
from tests.support import dicom, dicom_errors, needs, on_loopback_only, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PIXELS = np.random.default_rng(0).integers(0, 255, (200, 128), np.uint8)
KNEE = Finding(side="L", **dict.fromkeys(("box", "whole_box", "crop_box"), Box(0, 40, 128, 168)))
LATERAL = Finding().refused(Refusal(ReasonCode.VIEW, "a lateral view"))
SPELLINGS = {
    "undeclared UTF-8": (None, "Å12".encode()),
    "undeclared Latin-1": (None, "Å123".encode("latin-1")),
    "Latin-1 called UTF-8": ("ISO_IR 192", "Å123".encode("latin-1")),
    "Latin-9": ("ISO_IR 203", "Œuvré€".encode("iso8859-15")),
    "Japanese, with a backslash's byte": (["", "ISO 2022 IR 87"], "a本田b".encode("iso2022_jp")),
    "Korean, with an idle escape": (["", "ISO 2022 IR 149"], b"\x1b$)C\x1b$)C" + "홍길동".encode("euc_kr")),
    "Chinese, with a backslash's byte": ("GB18030", "王乗".encode("gb18030")),
    "no default": ("ISO 2022 IR 87", b"a^=b"),
    "misspelt": ("UTF8", "Å12".encode()),
}
TEXTS = {"PatientID": "LO", "PatientName": "PN", "AccessionNumber": "SH", "StudyDescription": "LO"}


def spelt(character_set, value):
    """A film whose texts are those bytes, at the top and in a sequence."""
    film, other = dicom(PIXELS, SpecificCharacterSet=character_set), Dataset()
    other.TypeOfPatientID = "TEXT"
    other.add(verbatim(Tag("PatientID"), "LO", value))
    film.OtherPatientIDsSequence = [other]
    for name, vr in TEXTS.items():
        film.add(verbatim(Tag(name), vr, value))
    return film


def identity(dataset):
    nested = dataset.OtherPatientIDsSequence[0].get_item("PatientID").value
    return dataset.get("SpecificCharacterSet"), nested, *(dataset.get_item(name).value for name in TEXTS)


def graded(path):
    return FilmResult(path, path.name, read_radiograph(path), [KNEE.graded(range(5), [0.6, 0.1, 0.1, 0.1, 0.1])])


def written(result, folder, model="1", replaces=()):
    assert write_dicom_results(result, model, folder, "knee", replaces).unwritten == ()
    return [folder / "knee-sr.dcm", folder / "knee-sc.dcm"]


def store(film, path, syntax):
    film.file_meta.TransferSyntaxUID = syntax
    pydicom.dcmwrite(path, film, enforce_file_format=True)
    return path


@pytest.mark.parametrize("syntax", uid.UncompressedTransferSyntaxes, ids=lambda it: it.keyword)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_results_have_the_sources_bytes(spelling, syntax, tmp_path):
    character_set, value = SPELLINGS[spelling]
    result = graded(path := store(spelt(character_set, value), tmp_path / "film.dcm", syntax))
    expected = identity(pydicom.dcmread(path))
    assert expected[1:] == (value,) * 5
    for name in TEXTS:  # pydicom now forgets their bytes
        values(result.header, name)
    values(result.header.OtherPatientIDsSequence[0], "PatientID")
    result = pickle.loads(pickle.dumps(result))
    save(dicom(PIXELS), path)
    write_refusal_report(replace(result, film=None, findings=[LATERAL]), result.header, "1", tmp_path, "refused")
    for file in (*written(result, tmp_path), tmp_path / "refused-sr.dcm"):
        assert identity(pydicom.dcmread(file)) == expected


def test_an_item_keeps_a_character_set_of_its_own(tmp_path):
    film = spelt("ISO_IR 100", b"12")
    film.OtherPatientIDsSequence[0].update({"SpecificCharacterSet": "ISO_IR 144"})
    film.OtherPatientIDsSequence[0].add_new("PatientID", "LO", "Юрий")
    for file in written(graded(save(film, tmp_path / "film.dcm")), tmp_path):
        assert pydicom.dcmread(file).OtherPatientIDsSequence[0].PatientID == "Юрий"


@pytest.mark.parametrize("character_set", [None, "ISO_IR 192", "GB18030"])
def test_our_own_text_is_ascii(character_set, tmp_path):
    film = dicom(PIXELS, SpecificCharacterSet=character_set, PatientName="Doe^Jo")
    result = graded(save(film, tmp_path / "film.dcm"))
    columns = Column("größe", "Größe " + "±" * 58, "mm"), Column("form", "Forme étudiée", kind="string")
    found = MeasurementResult({"größe": 1.0, "form": "凸"}, remark="3 × 4 µm", version="1")
    knee = replace(result.findings[0], measurements={"size": found})
    result = replace(result, findings=[knee], measurements=(MeasurementInfo("size", "Maß", columns),))
    for file in (files := written(result, tmp_path, model="é")):
        assert dicom_errors(file) == []
        assert all(str(it.value).isascii() for it in pydicom.dcmread(file).iterall() if it.VR != "SQ")
    assert b"3 x 4 um" in files[0].read_bytes()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_bytes_survive_being_sent_in_implicit_vr(spelling, tmp_path):
    files = written(graded(path := save(spelt(*SPELLINGS[spelling]), tmp_path / "film.dcm")), tmp_path)
    entity, received = AE(), []
    for kind in (uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage):
        entity.add_supported_context(kind, uid.ImplicitVRLittleEndian)
        entity.add_requested_context(kind, ALL_TRANSFER_SYNTAXES)
    handlers = [(evt.EVT_C_STORE, lambda event: received.append(identity(event.dataset)) or 0)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    try:
        association = entity.associate(*server.server_address)
        for file in files:
            association.send_c_store(read_verbatim(file))
    finally:
        entity.shutdown()
    assert received == [identity(pydicom.dcmread(path))] * 2


@pytest.mark.slow
def test_orthanc_files_film_and_results_under_one_patient(tmp_path):
    orthanc = needs(shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin"), "Orthanc")
    for number, (character_set, value) in enumerate(SPELLINGS.values()):
        path = save(spelt(character_set, b"%02d" % number + value), tmp_path / f"{number}/film.dcm")
        written(graded(path), path.parent)
    (tmp_path / "orthanc.json").write_text(json.dumps({"DicomServerEnabled": False}))
    script = f"""
        {orthanc} orthanc.json & trap "kill $!" EXIT
        curl -s --retry 30 --retry-connrefused --retry-delay 1 http://127.0.0.1:8042/system
        for file in */*.dcm; do curl -s --data-binary @$file http://127.0.0.1:8042/instances; done
        curl -s http://127.0.0.1:8042/statistics > statistics.json
    """
    subprocess.run(on_loopback_only("bash", "-ec", script), cwd=tmp_path, check=True)
    stored, films = json.loads((tmp_path / "statistics.json").read_text()), len(SPELLINGS)
    assert (stored["CountPatients"], stored["CountStudies"], stored["CountInstances"]) == (films, films, 3 * films)


def uids(files):
    """Of series, instances and findings."""
    results = [pydicom.dcmread(file) for file in files]
    tracking = [it for it in results[0].ContentSequence[-1].iterall() if it.keyword == "UID"]
    found = [it.value for it in tracking] + [it.SeriesInstanceUID for it in results]
    found += [it.SOPInstanceUID for it in results]
    assert len(set(found)) == len(found)
    return set(found)


def refusal(path, folder):
    write_refusal_report(FilmResult(path, "", None, [LATERAL]), read_header(path), "1", folder, "refused")
    return [folder / "refused-sr.dcm"]


@pytest.mark.parametrize(
    "tags",
    [
        *({"PatientID": "4712"}, {"PatientName": "Müller^Jörg"}, {"StudyDate": "20240301"}, {"PatientAge": "061Y"}),
        *({"AccessionNumber": "7"}, {"SpecificCharacterSet": "ISO_IR 148"}, {"SeriesInstanceUID": "1.2.3"}),
        *({"PixelSpacing": [0.5, 0.5]}, {"ImagerPixelSpacing": [0.5, 0.5]}, {"BurnedInAnnotation": "YES"}),
    ],
    ids=lambda tags: next(iter(tags)),
)
def test_a_corrected_tag_gives_other_uids(tags, tmp_path):
    film, found = dicom(PIXELS, ImagerPixelSpacing=[0.4, 0.4]), []
    for correction in ({}, tags):
        film.update(correction)
        path = save(film, tmp_path / "film.dcm")
        found.append(uids(written(graded(path), tmp_path)) | uids(refusal(path, tmp_path)))
    assert found[0].isdisjoint(found[1])


def test_other_findings_pixels_or_versions_give_other_uids(tmp_path):
    result = graded(save(dicom(PIXELS), tmp_path / "film.dcm"))
    (knee,), pixels, info = result.findings, result.film.pixels.copy(), MeasurementInfo("size", "Size", ())
    pixels[101, 5] += 1
    knees = [[replace(knee, **it)] for it in ({"side": "R"}, {"grade": 1}, {"box": Box(1, 40, 128, 168)})]
    knees += [[knee, LATERAL], [knee, replace(LATERAL, reason="another")], [knee, LATERAL, LATERAL]]
    results = [result, replace(result, film=replace(result.film, pixels=pixels))]
    results += [replace(result, findings=it) for it in knees]
    results += [replace(result, measurements=(replace(info, version=it),)) for it in "12"]
    found = [uids(written(it, tmp_path)) for it in results] + [uids(written(result, tmp_path, model="2"))]
    assert len(set().union(*found)) == sum(map(len, found))


def test_another_lossless_encoding_and_other_last_digits_give_the_same_uids(tmp_path):
    film = spelt(None, "Å12".encode())
    packed = copy.deepcopy(film)
    packed.compress(uid.RLELossless, generate_instance_uid=False)
    packed.update({"LossyImageCompression": "00", "DerivationDescription": "Lossless"})
    paths = [store(film, tmp_path / f"{it}.dcm", it) for it in uid.UncompressedTransferSyntaxes]
    paths.append(save(packed, tmp_path / "packed.dcm"))
    results = [graded(path) for path in paths]
    results.append(replace(results[0], findings=[KNEE.graded(range(5), [0.601, 0.099, 0.1, 0.1, 0.1])]))
    assert len({frozenset(uids(written(it, tmp_path))) for it in results}) == 1
    assert len({frozenset(uids(refusal(path, tmp_path))) for path in paths}) == 1


def test_a_report_names_those_that_it_replaces(tmp_path):
    result = graded(save(dicom(PIXELS), tmp_path / "film.dcm"))
    first = write_dicom_results(result, "1", tmp_path, "first").report
    report = pydicom.dcmread(tmp_path / "first-sr.dcm")
    assert first == (report.StudyInstanceUID, report.SeriesInstanceUID, report.SOPInstanceUID)
    assert "PredecessorDocumentsSequence" not in report

    files = written(result, tmp_path, replaces=(replaces := [first, ReportId("1.2.3", "1.2.4", "1.2.5")]))
    assert dicom_errors(files[0]) == []
    assert uids(files).isdisjoint(uids([tmp_path / "first-sr.dcm", tmp_path / "first-sc.dcm"]))
    for study, old in zip(pydicom.dcmread(files[0]).PredecessorDocumentsSequence, replaces, strict=True):
        (series,) = study.ReferencedSeriesSequence
        (instance,) = series.ReferencedSOPSequence
        assert (study.StudyInstanceUID, series.SeriesInstanceUID, instance.ReferencedSOPInstanceUID) == old
        assert instance.ReferencedSOPClassUID == report.SOPClassUID

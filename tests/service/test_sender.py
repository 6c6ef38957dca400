import errno
import socket
import ssl
import threading
from io import BytesIO

import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import read_dataset
from pynetdicom import _config

from tests.service.peers import CLASSES, SYNTAXES, ListOutbox, certificate, sending, small_pacs, warnings_of
from tests.support import free_port, save, wait_for


@pytest.fixture(autouse=True)
def pacs_chooses_its_classes(monkeypatch):
    monkeypatch.setattr(_config, "UNRESTRICTED_STORAGE_SERVICE", False)


def result(kind, **tags):
    dataset = Dataset()
    dataset.update({"SOPClassUID": CLASSES[kind], "SOPInstanceUID": uid.generate_uid()} | tags)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


@pytest.fixture
def outbox(tmp_path):
    return ListOutbox(tmp_path, [save(result(it), tmp_path / it).name for it in CLASSES])


def outcomes(outbox, address):
    with sending(outbox, address):
        wait_for(lambda: not outbox.waiting, 20)
    return outbox.outcomes


def trouble(outbox, address, **options):
    with sending(outbox, address, **options) as sender:
        cause = wait_for(lambda: sender.trouble, 20)
    assert outbox.outcomes == {}
    return cause


@pytest.mark.parametrize("status", [0x0000, 0x0111, 0xB000])
def test_a_duplicate_or_a_warning_counts_as_stored(outbox, caplog, status):
    with small_pacs(lambda event: status) as (address, _):
        assert outcomes(outbox, address) == {"sr": "sent", "sc": "sent"}
    assert warnings_of(caplog) == []


def refuse(event):
    status = Dataset()
    status.Status, status.ErrorComment = 0xA700, "No room for Mr Smith"
    return status


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (refuse, "the PACS answered with status 0xA700 (Refused: Out of Resources)"),
        (lambda event: event.assoc.abort(), "the call to the PACS failed (it aborted the call)"),
        (
            lambda event: event.assoc.dul.socket.socket.shutdown(socket.SHUT_RDWR),
            "the call to the PACS failed (it dropped the connection)",
        ),
    ],
)
def test_a_result_that_is_not_taken_is_postponed_with_the_cause(outbox, caplog, answer, cause):
    with small_pacs(answer) as (address, _):
        assert outcomes(outbox, address) == {"sr": cause, "sc": cause}
    assert [cause in it and "Smith" not in it for it in warnings_of(caplog)] == [True, True]


def test_a_silent_pacs_is_named_and_does_not_delay_stopping(outbox, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"ARCHIVE@127.0.0.1:{silent.getsockname()[1]}"
        with sending(outbox, address) as sender:
            (connection := silent.accept()[0]).recv(1)
        connection.close()
        assert sender.trouble == ""
        monkeypatch.setattr("monai_siamgap.service.sender.TIMEOUT", 0.3)
        assert trouble(outbox, address) == "it was silent for 0.3 seconds"


@pytest.mark.parametrize(
    ("taken", "other", "cause"),
    [("sc", "sr", "the PACS takes no Structured Reports"), ("sr", "sc", "the PACS takes no Secondary Captures")],
)
def test_a_pacs_that_takes_one_class_gets_that_one(outbox, caplog, taken, other, cause):
    with small_pacs(takes=[CLASSES[taken]]) as (address, _):
        assert outcomes(outbox, address) == {taken: "sent", other: cause}
    assert [cause in it for it in warnings_of(caplog)] == [True]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"takes": [uid.CTImageStorage]}, "it takes no Structured Reports and no Secondary Captures"),
        ({"callers": ["XRAY"]}, "it rejected the call from SIAMGAP to ARCHIVE (Calling AE title not recognised)"),
    ],
)
def test_a_call_that_fails_is_named(outbox, caplog, options, cause):
    with small_pacs(**options) as (address, _):
        assert trouble(outbox, address) == cause
    assert [cause in it for it in warnings_of(caplog)] == [True]


def test_a_pacs_that_is_down_is_named(outbox):
    assert trouble(outbox, f"ARCHIVE@127.0.0.1:{free_port()}") == "it cannot be reached"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("unknown authority", "certificate verify failed: self"),
        ("another host", "IP address mismatch"),
        ("wants a certificate", "certificate required"),
        ("plain PACS", "check that both ends use TLS"),
        ("plain service", "--send-tls-ca"),
    ],
)
def test_a_failed_handshake_is_named(outbox, tmp_path, caplog, fault, cause):
    cert, key = certificate(tmp_path, "pacs", "127.0.0.2" if fault == "another host" else "127.0.0.1")
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    server.load_cert_chain(cert, key)
    server.verify_mode = ssl.CERT_REQUIRED if fault == "wants a certificate" else ssl.CERT_NONE
    authority = {"unknown authority": certificate(tmp_path, "other")[0], "plain service": None}.get(fault, cert)
    with small_pacs(tls=None if fault == "plain PACS" else server) as (address, received):
        assert cause in trouble(outbox, address, send_tls_ca=authority)
    assert cause in warnings_of(caplog)[0]
    assert received == []


def test_a_missing_or_damaged_file_is_not_closed(outbox):
    (outbox.results / "sr").unlink()
    (outbox.results / "sc").write_bytes(b"rubbish")
    with small_pacs() as (address, _):
        assert outcomes(outbox, address) == {"sr": "missing", "sc": "the file cannot be sent (InvalidDicomError)"}


@pytest.mark.parametrize("status", [0x0000, 0xC000])
def test_a_full_disk_makes_the_sender_pause_and_repeat_nothing(outbox, caplog, status):
    pauses, stop, record = [], threading.Event(), outbox.postpone

    def record_if_room(*arguments):
        if len(pauses) < 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        record(*arguments)

    outbox.postpone, stop.wait = record_if_room, pauses.append
    with small_pacs(lambda event: status) as (address, received), sending(outbox, address, stop) as sender:
        wait_for(lambda: not outbox.waiting, 20)
    assert (pauses, len(received), sender.trouble) == ([0.5, 1, 2], 2, "")
    assert sum("No space left" in it for it in warnings_of(caplog)) == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize(
    ("character_set", "text"),
    [
        (None, "Müller".encode() + b" "),
        ("ISO_IR 203", "Œuvré€".encode("iso8859-15")),
        ("ISO_IR 192", "Müller".encode("latin-1")),
        (["", "ISO 2022 IR 87"], b"Yamada=\x1b$B;3ED\x1b(B\x1b(B="),
        ("ISO_IR 100", b" A=\0"),
    ],
)
def test_the_pacs_gets_the_bytes_of_the_file(tmp_path, syntax, character_set, text):
    text, keywords = text + b" " * (len(text) % 2), ("PatientName", "PatientID", "AccessionNumber", "StudyDescription")
    blank = "x" * len(text)
    dataset = result("sr", **dict.fromkeys(keywords, blank), OtherPatientIDsSequence=[Dataset()])
    dataset.OtherPatientIDsSequence[0].PatientID = blank
    if character_set:
        dataset.SpecificCharacterSet = character_set
    path = save(dataset, tmp_path / "sr")
    path.write_bytes(path.read_bytes().replace(blank.encode(), text))
    with small_pacs(syntaxes=[syntax]) as (address, received):
        assert outcomes(ListOutbox(tmp_path, ["sr"]), address) == {"sr": "sent"}
    arrived = read_dataset(BytesIO(received[0]), syntax.is_implicit_VR, True)
    assert arrived.original_encoding == (syntax.is_implicit_VR, True)
    assert [arrived.get_item(it).value for it in keywords] == [text] * len(keywords)
    assert arrived.OtherPatientIDsSequence[0].get_item("PatientID").value == text
    assert arrived.get("SpecificCharacterSet") == character_set

import socket
import ssl
import struct
from contextlib import ExitStack, suppress

import pytest
from pydicom import uid
from pynetdicom import AE
from pynetdicom.sop_class import ModalityWorklistInformationFind, StorageCommitmentPushModel

from monai_siamgap.radiographs.decoding import LOSSLESS_SYNTAXES, READABLE_SYNTAXES
from tests.service.peers import (
    ABORT,
    ACCEPT,
    DATA,
    DX,
    REJECT,
    RELEASE,
    c_store,
    certificate,
    connect,
    dicom_port,
    exchange,
    pdu,
    request,
    warnings_of,
)
from tests.service.support import send
from tests.support import wait_for

JPIP, VENDORS = "1.2.840.10008.1.2.4.94", "1.2.840.113619.5.2"
GOODBYE = pdu(RELEASE, bytes(4))


def test_the_lossless_syntaxes_are_those_that_the_standard_calls_so():
    for syntax in READABLE_SYNTAXES.intersection(uid.AllTransferSyntaxes):
        syntax = uid.UID(syntax)
        is_lossless = "Lossless" in syntax.name.replace("Near-Lossless", "") or not syntax.is_compressed
        assert (syntax in LOSSLESS_SYNTAXES) == is_lossless, syntax.name
    assert len(LOSSLESS_SYNTAXES) > 10


def test_each_context_gets_its_best_syntax_in_any_order(caplog):
    ranks = [uid.JPEGLSLossless, uid.JPEGBaseline8Bit]
    cases = [([best, other], best) for best in ranks for other in (JPIP, uid.MPEG2MPML, VENDORS)]
    cases += [([uid.ImplicitVRLittleEndian, it], uid.ImplicitVRLittleEndian) for it in (uid.JPEG2000, ranks[1])]
    cases += [(offer[::-1], best) for offer, best in cases]
    cases += [([uid.RLELossless, uid.ExplicitVRLittleEndian], uid.RLELossless), ([uid.JPEG2000], uid.JPEG2000)]
    entity = AE()
    for offer, _ in cases:
        entity.add_requested_context(DX, offer)
    with dicom_port() as (port, _):
        association = entity.associate("127.0.0.1", port, ae_title="SIAMGAP")
        association.release()
    assert [it.transfer_syntax[0] for it in association.accepted_contexts] == [best for _, best in cases]
    assert warnings_of(caplog) == []


@pytest.mark.parametrize("has_film", [False, True])
def test_what_cannot_be_read_is_turned_down_by_name(caplog, lateral, has_film):
    entity = AE()
    entity.add_requested_context(uid.VideoEndoscopicImageStorage, [uid.MPEG2MPML, VENDORS])
    entity.add_requested_context(DX, JPIP)
    entity.add_requested_context(StorageCommitmentPushModel)
    entity.add_requested_context(ModalityWorklistInformationFind)
    if has_film:
        entity.add_requested_context(DX, uid.ExplicitVRLittleEndian)
    with dicom_port() as (port, _):
        association = entity.associate("127.0.0.1", port, ae_title="SIAMGAP")
        assert [it.result for it in association.rejected_contexts] == [4, 4, 3, 3]
        assert not has_film or association.send_c_store(lateral).Status == 0
        association.release()
    (line,) = warnings_of(caplog)
    for name in ("Video Endoscopic", "MPEG2", VENDORS, "Digital X-Ray", "JPIP", "Storage Commitment", "Worklist"):
        assert name in line
    assert ("failed" in line) != has_film


@pytest.mark.slow
@pytest.mark.parametrize("first_bytes", [b"", b"\1"])
@pytest.mark.parametrize("ending", ["closed", "reset", "left open"])
def test_other_connections_keep_no_caller_out(caplog, lateral, ending, first_bytes):
    with ExitStack() as stack, dicom_port() as (port, files):
        for _ in range(40 if first_bytes else 400):
            (connection := stack.enter_context(connect(port))).sendall(first_bytes)
            if ending == "reset":
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if ending != "left open":
                connection.close()
        assert send(port, lateral) == [0]
    assert len(files) == 1
    assert first_bytes or warnings_of(caplog) == []


@pytest.mark.parametrize(
    ("titles", "allow", "cause"),
    [
        ((b"PACS".ljust(16, b"\0"), b"SIAMGAP".ljust(16, b"\0")), ["PACS"], ""),
        ((b"PACS\0rubbish\xff", b" SIAMGAP"), ["PACS"], ""),
        ((b"", b"SIAMGAP"), [], ""),
        ((bytes(16), b"SIAMGAP"), [], ""),
        ((b"R\xd6NTGEN", b"SIAMGAP"), [], ""),
        ((b"PACS", b"SIAMGAP", b"Version f\xfcr R\xf6ntgen\0\0"), [], ""),
        ((b"", b"SIAMGAP"), ["PACS"], "'(blank)' at 127.0.0.1 failed: --allow does not list"),
        ((b"PACS", b""), [], "it called the AE title '(blank)', not 'SIAMGAP'"),
        ((b"A\nforged\x1b", b"B\r\nforged"), [], "'A?forged?' at 127.0.0.1 failed: it called the AE title 'B??forged'"),
    ],
)
def test_odd_ae_titles_are_accepted_or_rejected_with_a_cause(caplog, titles, allow, cause):
    with dicom_port(allow=allow) as (port, files), connect(port) as connection:
        assert exchange(connection, request(*titles))[0] == (REJECT if cause else ACCEPT)
        if not cause:
            exchange(connection, c_store(b"1.2.3"))
            exchange(connection, GOODBYE)
    assert [cause in it for it in warnings_of(caplog)] == [True] * bool(cause)
    assert len(files) == (not cause)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("instance", [b"1.2." + b"3" * 70, b"1.02.x"])
def test_a_bad_uid_does_not_end_the_call(caplog, instance):
    with dicom_port() as (port, files), connect(port) as connection:
        exchange(connection, request())
        kind, body = exchange(connection, c_store(instance))
        assert kind == DATA
        assert struct.pack("<HHIH", 0, 0x900, 2, 0) in body  # the status
        exchange(connection, GOODBYE)
    assert [instance in it for it in files] == [True]
    assert warnings_of(caplog) == []


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("is_associated", "content", "closes", "cause"),
    [
        (False, b"GET / HTTP/1.1\r\n\r\n", False, "not DICOM"),
        (False, request()[:30], True, "dropped the connection"),
        (False, request()[:30], False, "silent for 0.5 seconds"),
        (False, pdu(1, bytes(3)), False, "malformed"),
        (False, request(version=2), False, "another version"),
        (False, request(syntaxes=()), False, "lacks a class or a transfer syntax"),
        (False, request(sop_class="1\nforged", syntaxes=["2\nforged"]), False, r"'1\nforged' in '2\nforged'"),
        (True, b"", True, "dropped the connection"),
        (True, c_store(b"1.2.3")[:40], True, "dropped the connection"),
        (True, pdu(ABORT, bytes(4)), True, "aborted the call"),
        (True, b"", False, "silent for 0.5 seconds"),
        (True, c_store(b"1.2.3")[:40], False, "silent for 0.5 seconds"),
        (True, pdu(DATA, b"\0\0\0\6\1\3rubb"), False, "malformed"),
        (True, c_store(b""), False, "without a SOP Instance UID"),
        (True, request(), False, "unexpected"),
        (True, b"\4\0\xff\xff\xff\xff", False, "a message of over 257 MB"),
    ],
    ids=lambda it: f"{len(it)} bytes" if isinstance(it, bytes) else None,
)
def test_a_call_that_fails_gets_one_line(caplog, monkeypatch, is_associated, content, closes, cause):
    if "silent" in cause:
        monkeypatch.setattr("monai_siamgap.service.receiver.TIMEOUT", 0.5)
    with dicom_port() as (port, files), connect(port) as connection:
        assert not is_associated or exchange(connection, request())[0] == ACCEPT
        connection.sendall(content)
        if closes:
            connection.close()
        wait_for(lambda: warnings_of(caplog), 10)
    (line,) = warnings_of(caplog)
    assert cause in line
    assert "127.0.0.1" in line
    assert files == []


def test_a_call_too_many_is_rejected_for_now(caplog, monkeypatch):
    monkeypatch.setattr("monai_siamgap.service.calls.MOST_CALLS", 2)
    with ExitStack() as stack, dicom_port() as (port, _):
        answers = [exchange(stack.enter_context(connect(port)), request()) for _ in range(3)]
        assert [kind for kind, _ in answers] == [ACCEPT, ACCEPT, REJECT]
        assert answers[-1][1] == bytes([0, 2, 3, 2])
    assert [it.partition("failed: ")[2][:23] for it in warnings_of(caplog)] == [
        "there are too many asso",
        *["the service is stopping"] * 2,
    ]


@pytest.mark.parametrize(
    ("caller", "cause"),
    [
        ("plain", "check that both ends use TLS"),
        ("anonymous", "peer did not return a certificate"),
        ("unknown", "certificate verify failed: self"),
        ("distrustful", "unknown ca"),
    ],
)
def test_a_failed_handshake_gets_one_line(caplog, tmp_path, lateral, caller, cause):
    (cert, key), other = certificate(tmp_path, "service"), certificate(tmp_path, "other")
    context = ssl.create_default_context(cafile=other[0] if caller == "distrustful" else cert)
    if caller == "unknown":
        context.load_cert_chain(*other)
    with dicom_port(tls_cert=cert, tls_key=key, tls_ca=cert) as (port, _):
        assert send(port, lateral, tls_args=None if caller == "plain" else (context, "127.0.0.1")) == [None]
        wait_for(lambda: warnings_of(caplog), 10)
    (line,) = warnings_of(caplog)
    assert "127.0.0.1 failed: TLS failed" in line
    assert cause in line


def test_tls_on_a_plain_port_is_named(caplog):
    with dicom_port() as (port, _), connect(port) as connection, suppress(OSError):
        ssl.create_default_context().wrap_socket(connection, server_hostname="127.0.0.1")
    assert warnings_of(caplog) == ["A call from 127.0.0.1 failed: it uses TLS, unlike the service."]


def test_a_handshake_alone_is_no_call(caplog, tmp_path, lateral):
    cert, key = certificate(tmp_path, "service")
    context = ssl.create_default_context(cafile=cert)
    with dicom_port(tls_cert=cert, tls_key=key) as (port, _):
        for _ in range(40):
            connect(port).close()
            context.wrap_socket(connect(port), server_hostname="127.0.0.1").close()
        assert send(port, lateral, tls_args=(context, "127.0.0.1")) == [0]
    assert warnings_of(caplog) == []

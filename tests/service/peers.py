"""The DICOM port and the sender without the rest of the service, and peers that misbehave."""

import shutil
import socket
import struct
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from pydicom import uid
from pynetdicom import AE, evt

from monai_siamgap.service.outbox import PendingResult
from monai_siamgap.service.receiver import receiving
from monai_siamgap.service.sender import Sender
from monai_siamgap.service.settings import Settings
from monai_siamgap.service.tls import receiving_context, sending_context
from tests.support import needs

DX = uid.DigitalXRayImageStorageForPresentation
CLASSES = {"sr": uid.ComprehensiveSRStorage, "sc": uid.SecondaryCaptureImageStorage}
SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
ACCEPT, REJECT, DATA, RELEASE, ABORT = 2, 3, 4, 5, 7


def warnings_of(caplog):
    return [it.getMessage() for it in caplog.records if it.name.startswith("monai_siamgap") and it.levelname != "INFO"]


@contextmanager
def dicom_port(**options):
    """The port's number, and the list of the files that it has taken."""
    settings, files = Settings(Path("unused"), dicom_port=0, **options), []
    inbox = SimpleNamespace(add=lambda content, suffix, is_upload: files.append(content))
    with receiving(settings, inbox, receiving_context(settings)) as port:
        yield port, files


def connect(port):
    return socket.create_connection(("127.0.0.1", port), 20)


def pdu(kind, body):
    return struct.pack(">BxI", kind, len(body)) + body


def request(
    calling=b"PACS", called=b"SIAMGAP", product=b"1", sop_class=DX, syntaxes=(uid.ImplicitVRLittleEndian,), version=1
):
    """An A-ASSOCIATE-RQ, of values that pynetdicom would not write."""

    def item(kind, body):
        return struct.pack(">BxH", kind, len(body)) + body

    offer = b"\1\0\0\0" + item(0x30, sop_class.encode()) + b"".join(item(0x40, it.encode()) for it in syntaxes)
    user = item(0x51, struct.pack(">I", 16384)) + item(0x52, b"1.2.3") + item(0x55, product)
    head = struct.pack(">H2x16s16s32x", version, called.ljust(16), calling.ljust(16))
    return pdu(1, head + item(0x10, b"1.2.840.10008.3.1.1.1") + item(0x20, offer) + item(0x50, user))


def c_store(instance):
    """The P-DATA-TF of a C-STORE-RQ whose data set is the UID alone."""

    def element(group, number, value):
        value += b"\0" * (len(value) % 2)
        return struct.pack("<HHI", group, number, len(value)) + value

    fields = {2: DX.encode(), 0x100: b"\1\0", 0x110: b"\1\0", 0x700: b"\0\0", 0x800: b"\0\0", 0x1000: instance}
    command = b"".join(element(0, *it) for it in fields.items())
    parts = (b"\1\3" + element(0, 0, struct.pack("<I", len(command))) + command, b"\1\2" + element(8, 0x18, instance))
    return pdu(DATA, b"".join(struct.pack(">I", len(it)) + it for it in parts))


def exchange(connection, content):
    """The kind and the body of the PDU that answers."""
    connection.sendall(content)
    kind, length = struct.unpack(">BxI", connection.recv(6, socket.MSG_WAITALL))
    return kind, connection.recv(length, socket.MSG_WAITALL)


@contextmanager
def small_pacs(answer=lambda event: 0, takes=None, syntaxes=SYNTAXES, tls=None, callers=()):
    """Its address, and the bytes of each data set that it was sent."""
    entity, received = AE("ARCHIVE"), []
    entity.require_calling_aet = list(callers)
    for sop_class in takes or CLASSES.values():
        entity.add_supported_context(sop_class, syntaxes)

    def store(event):
        received.append(event.encoded_dataset(include_meta=False))
        return answer(event)

    server = entity.start_server(("127.0.0.1", 0), False, tls, [(evt.EVT_C_STORE, store)])
    try:
        yield f"ARCHIVE@127.0.0.1:{server.server_address[1]}", received
    finally:
        entity.shutdown()


class ListOutbox:
    """Each file of a folder is due until it has an outcome."""

    def __init__(self, results, names):
        self.results, self.waiting, self.outcomes = results, list(names), {}

    def is_due(self, timeout):
        return bool(self.waiting) or threading.Event().wait(min(timeout, 0.01))

    def take(self):
        return PendingResult(self.waiting[0], "film", 0)

    def postpone(self, result, cause):
        self.waiting.remove(result.name)
        self.outcomes[result.name] = cause

    def close(self, result):
        self.postpone(result, "sent")

    def mark_missing(self, result):
        self.postpone(result, "missing")


@contextmanager
def sending(outbox, pacs, stop=None, **options):
    settings = Settings(Path("unused"), send_to=pacs, **options)
    sender = Sender(outbox, settings.pacs, settings.ae_title, sending_context(settings), stop or threading.Event())
    (thread := threading.Thread(target=sender.run, daemon=True)).start()
    try:
        yield sender
    finally:
        sender.stop()
        thread.join(20)
    assert not thread.is_alive()


def certificate(folder, name, address="127.0.0.1"):
    """The files of a self-signed certificate, and of its key."""
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    words = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -addext".split()
    openssl = needs(shutil.which("openssl"), "openssl")
    subprocess.run([openssl, *words, f"subjectAltName=IP:{address}", "-out", cert, "-keyout", key], check=True)
    return cert, key

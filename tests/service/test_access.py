import socket
import ssl
import sys

import pytest

from monai_siamgap import UserError
from monai_siamgap.cli import main
from monai_siamgap.service.settings import Settings
from tests.service.peers import certificate
from tests.service.support import archive, send, settled, upload

TOKEN = "0123456789abcdef"


@pytest.mark.parametrize(
    ("options", "token", "words"),
    [
        ({"host": "0.0.0.0"}, "", "other machines"),
        ({"host": "::", "allow": ["PACS"]}, "", "other machines"),
        ({"host": "192.0.2.1"}, TOKEN, "other machines"),
        ({}, "secret", "16 or more"),
        ({"send_to": "127.0.0.1:104"}, "", "AET@HOST:PORT"),
        ({"send_to": "PACS@127.0.0.1:70000"}, "", "AET@HOST:PORT"),
        ({"allow": ["@127.0.0.1"]}, "", "AE title"),
        ({"keep_days": float("nan")}, "", "--keep-days"),
        ({"dicom_port": 8000}, "", "must differ"),
        ({"tls_ca": "ca.pem"}, "", "need --tls-cert"),
    ],
)
def test_unsafe_or_malformed_settings_are_refused(store, monkeypatch, options, token, words):
    monkeypatch.setenv("SIAMGAP_TOKEN", token)
    with pytest.raises(UserError, match=words):
        Settings(store, **options)


def test_a_network_address_is_allowed_with_callers_and_a_token(store, monkeypatch):
    monkeypatch.setenv("SIAMGAP_TOKEN", TOKEN)
    settings = Settings(store, host="0.0.0.0", allow=["PACS@192.0.2.0/24"], send_to="PACS@[::1]:104")
    assert settings.pacs == ("PACS", "::1", 104)
    assert settings.callers[0].fits("PACS", "::ffff:192.0.2.7")
    assert TOKEN not in repr(settings)


def test_a_missing_extra_is_named(store, monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "monai_siamgap.service.serving")
    monkeypatch.setitem(sys.modules, "pynetdicom", None)
    assert main(["serve", "--store", str(store)]) == 1
    assert "needs pynetdicom: install monai-siamgap with its [all] extra" in capsys.readouterr().err


def test_only_listed_callers_and_the_token_get_in(service, lateral, tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    with service(allow=["HERE@localhost", "THERE@192.0.2.1", "ANY"], token_file=tmp_path / "token") as running:
        statuses = {name: send(running.dicom_port, lateral, calling=name) for name in ("HERE", "THERE", "ANY", "X")}
        assert statuses == {"HERE": [0], "THERE": [None], "ANY": [0], "X": [None]}
        for given, status in ((None, 401), (f"Bearer {TOKEN[:-1]}", 401), ("Bearer é", 401), (f"Bearer {TOKEN}", 200)):
            assert upload(running.url, b"", headers={"Authorization": given, "Host": "a.example"}).status_code == status


@pytest.mark.slow
def test_tls_covers_both_ports_and_the_results(service, lateral, tmp_path):
    cert, key = certificate(tmp_path, "service")
    anonymous, known = (ssl.create_default_context(cafile=cert) for _ in range(2))
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    server.verify_mode = ssl.CERT_REQUIRED
    for context in (known, server):
        context.load_cert_chain(cert, key)
    with pytest.raises(UserError, match="cannot load --tls-cert"), service(tls_cert=cert):
        pass

    files = {"tls_cert": cert, "tls_key": key, "tls_ca": cert, "send_tls_ca": cert}
    with (
        archive(tls=server) as (pacs, results),
        service(send_to=pacs, **files) as running,
        socket.create_connection(("127.0.0.1", running.dicom_port)),  # a silent caller keeps nobody out
    ):
        for tls, status in ((None, None), ((anonymous, "127.0.0.1"), None), ((known, "127.0.0.1"), 0)):
            assert send(running.dicom_port, lateral, tls_args=tls) == [status]
        assert running.url.startswith("https://")
        assert (settled(running.url, verify=cert)["films"], len(results)) == (1, 1)

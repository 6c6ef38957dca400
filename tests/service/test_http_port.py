import io
import socket

import pytest
import requests
from PIL import Image

from tests.service.support import another, encoded, health, table, upload
from tests.support import rows_by


def test_an_upload_gets_predicts_rows_and_its_name_only_gives_a_side(service, store, grader, crops, tmp_path):
    Image.open(crops[0]).save(file := tmp_path / "Smith right knee.png")
    with service() as running:
        answer = upload(running.url, file.read_bytes(), f"../../../{file.name}").json()
        assert upload(running.url, file.read_bytes(), "RIGHT.PNG").json() == answer
    (row,), (expected,) = answer.pop("knees"), rows_by(grader, file)
    assert row == pytest.approx(expected | {"file": table(store)[0]["file"]}, abs=0.001)
    assert (row["side"], row["side_source"]) == ("R", "file name")
    assert answer == {"model": grader.bundle.version, "notice": grader.bundle.metadata["intended_use"], "unwritten": []}
    assert (store / row["file"]).read_bytes() == file.read_bytes()
    assert set(tmp_path.iterdir()) == {store, file}
    assert not any(b"Smith" in bytes(it) + it.read_bytes() for it in store.rglob("*") if it.is_file())


def test_bad_uploads_get_a_reason(service, lateral, tmp_path):
    (tmp_path / "private").write_bytes(bytes(range(256)) * 16)
    mha = "NDims = 2\nDimSize = 64 64\nElementType = MET_UCHAR\nElementDataFile = {}\n"
    nrrd = "NRRD0004\ntype: uchar\ndimension: 2\nsizes: 64 64\nencoding: raw\ndata file: {}\n"
    with service() as running:
        for content, code in (
            (b"", "empty"),
            (b"%PDF", "unsupported"),
            (encoded(another(lateral, Modality="MR")), "modality"),
        ):
            assert [row["reason_code"] for row in upload(running.url, content).json()["knees"]] == [code]
        for name, header in (("a.mha", mha), ("a.mhd", mha), ("a.nrrd", nrrd)):
            assert upload(running.url, header.format(tmp_path / "private"), name).status_code == 422
        for form in ({}, {"data": {"file": "/etc/hostname"}}, {"files": {"film": io.BytesIO()}}):
            answer = requests.post(f"{running.url}/predict", **form)
            assert (answer.status_code, "multipart" in answer.json()["detail"]) == (422, True)


def test_a_large_upload_is_refused_before_it_ends(service):
    start = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=b\r\n"
    form = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + bytes(200_000)
    chunked = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (len(form), form)
    with service(max_upload_mb=0.1) as running:
        for rest in (b"Content-Length: 5000000000\r\n\r\n", chunked):
            with socket.create_connection(("127.0.0.1", int(running.url.rpartition(":")[2])), 60) as connection:
                connection.sendall(start + rest)
                assert connection.recv(12) == b"HTTP/1.1 413"
        assert [upload(running.url, bytes(size)).status_code for size in (104_859, 9_000_000)] == [413, 413]
        assert health(running.url)["films"] == 0
        assert upload(running.url, bytes(104_858)).status_code == 200


def test_other_web_pages_are_kept_out(service):
    with service() as running:
        for headers in ({"Host": "a.example"}, {"Origin": "http://a.example"}, {"Sec-Fetch-Site": "cross-site"}):
            assert upload(running.url, b"", headers=headers).status_code == 403
        assert requests.get(f"{running.url}/health", headers={"Host": "127.0.0.1.a.example"}).status_code == 403
        assert health(running.url)["films"] == 0


@pytest.mark.slow
def test_the_apis_page_works_without_a_network(service, page, crops, monkeypatch):
    monkeypatch.setenv("SIAMGAP_TOKEN", "t" * 16)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with service() as running:
        page.goto(running.url)
        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator("#auth-bearer-value").fill("t" * 16)
        page.get_by_role("button", name="Apply credentials").click()
        page.get_by_role("button", name="Close", exact=True).last.click()
        page.get_by_text("/predict").first.click()
        page.get_by_role("button", name="Try it out").click()
        page.locator("input[type=file]").set_input_files(crops[0])
        page.get_by_role("button", name="Execute").click()
        page.get_by_text('"graded"').wait_for()
    assert page.faults == []
    assert [url for url in asked if not url.startswith((running.url, "data:", "blob:"))] == []

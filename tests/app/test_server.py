import errno
import re
import subprocess

import pytest
import requests

from monai_siamgap.app.server import listen
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.cli import main
from monai_siamgap.labels.readings import read_readings
from tests.app.conftest import data_of, rows_of
from tests.support import SIAMGAP

pytestmark = pytest.mark.slow


def test_only_the_servers_own_page_is_answered(out, serve):
    url = serve(session := ReviewSession(out, "Ann"))
    knee, own = f"{url}/knees/{rows_of(session)[0]['id']}", {"X-Session": session.token, "Origin": url}

    def post(headers, **body):
        return requests.post(f"{knee}/reading", json={"verdict": "2"} | body, headers=own | headers).status_code

    strangers = [{"Host": "example.org"}, {"Host": "localhost.example.org"}, {"Origin": "null"}]
    for headers in (*strangers, {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}):
        assert post(headers) == 403
        assert {requests.get(it, headers=headers).status_code for it in (url, f"{knee}/pixels/knee")} == {403}
    assert post({"Content-Type": "text/plain"}) == 403
    assert post({"X-Session": ReviewSession(out, "Ann", hidden=True).token}) == 409
    assert post({}, verdict="5") == post({}, verdict="2\n") == post({}, side="up") == 422
    for path in ("predictions.csv", "knees/..%2Fpredictions.csv/map", "docs", "openapi.json"):
        assert requests.get(f"{url}/{path}").status_code == 404
    assert not read_readings(out)

    page = requests.get(url)
    assert (page.headers["X-Frame-Options"], page.headers["Cross-Origin-Resource-Policy"]) == ("DENY", "same-origin")
    assert "Access-Control-Allow-Origin" not in page.headers
    assert not re.search(r"(?<!onve)rgen|\b4711\b", page.text)
    assert post({}) == 200 and len(read_readings(out)) == 1


def test_a_full_disk_is_reported(out, serve, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("monai_siamgap.app.reading_log.add_reading", full)
    url = serve(session := ReviewSession(out, "Ann"))
    path = f"{url}/knees/{rows_of(session)[0]['id']}/reading"
    answer = requests.post(path, json={"verdict": "2"}, headers={"X-Session": session.token})
    assert answer.status_code == 507 and "No space" in answer.json()["error"]
    assert rows_of(session)[0]["verdict"] == ""


def test_a_reading_survives_a_kill(out):
    command = [SIAMGAP, "review", out, "--reader", "Ann", "--sample", "3", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            given = data_of(requests.get(url).content)
            path = f"{url}/knees/{given['rows'][0]['id']}/reading"
            assert requests.post(path, json={"verdict": "3"}, headers={"X-Session": given["session"]}).ok
        finally:
            server.kill()
    assert [row["verdict"] for row in rows_of(ReviewSession(out, "Ann", 3))] == ["3", "", ""]


def test_mistakes_name_their_remedy(out, capsys):
    with listen(0) as taken:
        for arguments, words in (
            ([out.parent], "output folder of siamgap predict"),
            ([out, "--sample", 0], "such as 100"),
            ([out, "--reader", " "], "--reader"),
            ([out, "--port", taken.getsockname()[1]], "another with --port"),
        ):
            assert main(["review", *map(str, arguments)]) == 1
            assert words in capsys.readouterr().err

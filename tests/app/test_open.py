import io
import re
import shutil
import signal
import subprocess
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests

from monai_siamgap import predict
from monai_siamgap.app.folders import choose_folders
from monai_siamgap.app.grading import Grading
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.app.workspace import Workspace
from monai_siamgap.errors import UserError
from monai_siamgap.labels.readings import read_readings
from monai_siamgap.prediction.recording import request_of
from monai_siamgap.results import ResultsFolder
from tests.app.conftest import data_of
from tests.support import SIAMGAP, read_rows, wait_for

pytestmark = pytest.mark.slow
TELLING = ("summary/summary.html", "downloads/predictions.csv", "downloads/knees.csv", "downloads/report.zip")


class Client:
    def __init__(self, url):
        self.url, self.steps = url, f"{url}/steps/{self.data(url)['token']}"

    def data(self, url=None):
        return data_of(requests.get(url or self.url).content)

    def get(self, path, **headers):
        return requests.get(f"{self.steps}/{path}", headers=headers)

    def post(self, path, **body):
        return requests.post(f"{self.steps}/{path}", json=body)

    def upload(self, path, name, content, **headers):
        headers = {"Content-Type": "application/octet-stream"} | headers
        return requests.post(f"{self.steps}/{path}", content, params={"name": name}, headers=headers)

    def state(self):
        return self.get("state").json()

    def graded(self):
        wait_for(lambda: self.state()["grading"]["phase"] in ("idle", "failed"))
        return self.state()["grading"]


@pytest.fixture
def start(serve, grader, tmp_path, monkeypatch):
    """``siamgap open`` in a new working directory, with the model that is loaded already."""
    monkeypatch.setattr(Grading, "_grader", grader)
    monkeypatch.chdir(tmp_path)
    return lambda folder=None: Client(serve(Workspace(choose_folders(folder and Path(folder), None), "Ann")))


@pytest.fixture
def films(crops, tmp_path):
    (folder := tmp_path / "knees").mkdir()
    for crop in crops[::4]:
        shutil.copy(crop, folder)
    return folder


def test_a_folder_gets_the_results_of_predict_and_its_added_films(start, films, grader, crops):
    client = start("knees")
    assert client.graded()["done"] == 3
    shutil.copy(crops[1], films)
    assert client.upload("films", "a.png", b"film").status_code == 409
    assert client.post("grade").ok and client.graded()["done"] == 4
    assert client.post("choice").ok and client.post("summary").ok
    predict("knees", "plain", grader)
    before = Path("knees-results/predictions.csv").read_bytes()
    assert sorted(before.splitlines()) == sorted(Path("plain/predictions.csv").read_bytes().splitlines())
    assert predict("knees", "knees-results", grader).table.read_bytes() == before


def test_a_store_opens_as_it_is_though_its_films_lie_where_dropped_ones_would(grader, tmp_path):
    with ResultsFolder.writing(tmp_path, request_of([str(tmp_path / "films")], grader, served=True)):
        assert choose_folders(tmp_path, None) == (tmp_path, None)
        with pytest.raises(UserError, match="other films"):
            choose_folders(None, tmp_path)


def test_no_grade_is_sent_before_the_choice_or_during_a_sample(start, films):
    client = start("knees")
    client.graded()
    assert len(rows := client.data()["rows"]) == 3 and not any("grade" in row or "900" in row["file"] for row in rows)
    assert {client.get(it).status_code for it in TELLING} == {409}
    assert client.post("choice", sample=0).status_code == 422 and client.post("choice", sample=2).ok

    client = start("knees-results")
    data = client.data()
    assert data["state"]["mode"] == "blind" and len(data["rows"]) == 2
    assert {client.get(it).status_code for it in TELLING} == {client.post("choice").status_code} == {409}
    path = f"{client.url}/knees/{data['rows'][0]['id']}/reading"
    assert requests.post(path, json={"verdict": "2"}, headers={"X-Session": data["session"]}).ok
    assert client.post("choice", ends_blind=True).ok and client.get("downloads/predictions.csv").ok
    assert client.post("choice", sample=3).ok and client.state()["progress"] == [1, 1]
    assert [it.sampled for it in read_readings(Path("knees-results"))] == ["1"]


def test_a_download_leaves_no_knee_to_read_blind(start, out):
    client = start(out)
    assert client.post("choice").ok and client.get("downloads/predictions.csv").ok
    with pytest.raises(UserError):
        ReviewSession(out, "Ann", 3)
    assert client.post("choice", sample=3).ok and client.state()["notes"]
    assert not any("grade" in row for row in client.data()["rows"]) and client.post("choice").ok


def test_a_fault_is_told_without_a_name_in_the_log_and_can_be_tried_again(start, films, grader, monkeypatch, caplog):
    def failing(*_, **__):
        raise RuntimeError("Smith")

    with monkeypatch.context() as patch:
        patch.setattr(grader, "read", failing)
        client = start("knees")
        assert client.post("choice", sample=2).ok
        status = client.graded()
    assert status["error"] == "the work failed with RuntimeError" and "9000001L" in status["notes"][0]
    assert "stopped" in caplog.text and not re.search("Smith|9000001L", caplog.text)
    assert not Path("knees-results/samples.json").exists()
    assert client.post("grade").ok and not client.graded()["error"] and client.state()["progress"] == [0, 2]


def test_other_pages_can_neither_read_nor_write(start, crops, monkeypatch):
    client, film = start(), crops[0].read_bytes()
    for headers in ({"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}, {"Content-Type": "text/plain"}):
        assert client.upload("films", "a.webp", film, **headers).status_code == 403
    assert requests.post(f"{client.url}/steps/other/choice", json={}).status_code == 409
    assert not Path("siamgap-results").exists()
    with monkeypatch.context() as patch:
        patch.setattr("monai_siamgap.app.steps.MOST_BYTES", 100)
        assert "larger than" in client.upload("films", "a.webp", film).json()["error"]
    assert not [it for it in Path("siamgap-results").rglob("*") if it.is_file()]

    assert client.upload("films", "a.webp", film).ok and client.post("grade").ok and client.post("choice").ok
    client.graded()
    for path in ("state", *TELLING):
        assert client.get(path, **{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}).status_code == 403
        assert client.get(path).ok
    assert "frame-ancestors 'self'; default-src 'none'" in client.get(TELLING[0]).headers["Content-Security-Policy"]
    assert client.get("summary/..%2Fchoices.json").status_code == 404


def test_a_table_and_its_columns_outlast_a_restart_and_only_a_change_makes_a_new_summary(start, films, grader):
    predict("knees", "out", grader)
    client, names = start("out"), sorted(it.name for it in films.iterdir())
    table = "Bild,Befund\n" + "".join(f"{name},{grade}\n" for grade, name in enumerate(names))
    assert client.post("choice").ok and client.upload("table", "a.xlsx", b"text").status_code == 409
    assert client.upload("table", "../mine.csv", table.encode()).ok
    told = client.state()["choices"]["table"]
    assert told["headers"] == ["Bild", "Befund"] and "--column" in told["error"]
    assert client.post("table/options", columns=["file=Bild", "grade=Befund"]).ok

    client = start("out")
    assert client.post("summary").ok and "only 3 knees" in client.post("calibration").json()["error"]
    assert client.get("downloads/knees.csv").content == Path("out/siamgap-study/summary-1/knees.csv").read_bytes()
    assert "confusion.svg" in zipfile.ZipFile(io.BytesIO(client.get("downloads/figures.zip").content)).namelist()
    assert client.post("table/remove").ok and client.post("summary").ok
    assert sorted(it.name for it in Path("out/siamgap-study").glob("*-*")) == ["labels-1.csv", "summary-1", "summary-2"]
    report = zipfile.ZipFile(io.BytesIO(client.get("downloads/report.zip").content)).namelist()
    assert set(report) == {"report.html", *(f"report_files/{it.name}" for it in Path("out/report_files").iterdir())}


@contextmanager
def command(*arguments, cwd):
    as_in_a_terminal = ["env", "--default-signal=INT"]  # a background job's children ignore Ctrl-C
    line = [*as_in_a_terminal, SIAMGAP, *arguments, "--port", "0", "--reader", "Ann"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, cwd=cwd) as process:
        try:
            yield process, Client(re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0])
        finally:
            process.kill()


def test_dropped_films_are_graded_after_a_kill_and_ctrl_c_stops(crops, tmp_path):
    with command("open", "--no-browser", cwd=tmp_path) as (_, client):
        assert client.upload("films", "P1/knee.webp", crops[0].read_bytes()).json() == {"is_new": True}
    results = tmp_path / "siamgap-results"
    with command("open", ".", "--no-browser", cwd=results) as (process, client):
        assert client.graded()["done"] == 1 and client.state()["most_bytes"]
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert ResultsFolder(results).is_finished
    assert [row["file"] for row in read_rows(results / "predictions.csv")] == ["films/P1/knee.webp"]


def test_dropped_films_move_with_their_results(start, crops):
    client = start()
    assert client.upload("films", "a.webp", crops[0].read_bytes()).ok and client.post("grade").ok
    client.graded()
    session = ReviewSession(Path("siamgap-results").rename("renamed"), "Ann")
    assert session.read(session.page_data()["rows"][0]["id"], "2")[0]["verdict"] == "2"


def test_review_does_not_end_an_open_sample_unasked(start, out):
    assert start(out).post("choice", sample=2).ok
    with command("review", out, cwd=out) as (_, client):
        assert client.data()["mode"] == "sample"


def test_the_way_from_a_drop_to_a_download_in_a_browser(start, films, page, tmp_path):
    (films / ".hidden.png").touch()
    (table := tmp_path / "table.csv").write_text("file,Befund\n9000001L.webp,1\n9000003R.webp,2\n")
    page.set_default_timeout(120_000)
    page.goto(start().url)
    drag = {"x": 500, "y": 400, "data": {"items": [], "files": [str(films)], "dragOperationsMask": 1}}
    tools = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        tools.send("Input.dispatchDragEvent", drag | {"type": kind})
    page.wait_for_selector("#cautions:has-text('1 file of your last drop')")
    page.fill("#sample-size", "1")
    page.press("#sample-size", "Enter")
    page.wait_for_selector("#sentence:has-text('Grade each knee')")
    page.click("#other")
    page.click("#end-blind")
    page.click("#onward:has-text('labels')")
    page.keyboard.press("3")
    page.set_input_files("#table-file", table)
    page.select_option("#role-grade", "grade=Befund")
    page.wait_for_selector("#role-grade-of-reader-2")
    page.click("#onward:has-text('Make the summary')")
    page.frame_locator("#summary-page").get_by_text("against the readers").first.wait_for()
    page.click("#other:has-text('Downloads')")
    with page.expect_download() as download:
        page.click("[data-download='predictions.csv']")
    assert len(read_rows(Path(download.value.path()))) == 3
    assert not read_readings(Path("siamgap-results")) and not page.faults


def test_a_broken_drop_is_told_and_a_sample_starts_at_its_first_knee(start, films, page):
    page.set_default_timeout(120_000)
    page.goto((client := start()).url)
    page.on("dialog", lambda it: it.accept())
    page.route("**/films?name=*", lambda _: None)
    page.set_input_files("#film-files", sorted(films.iterdir()))
    page.wait_for_selector("#sentence:has-text('Adding films')")
    page.reload()
    page.wait_for_selector("#cautions:has-text('was broken off')")
    page.unroute("**/films?name=*")
    page.set_input_files("#film-files", sorted(films.iterdir()))
    page.wait_for_selector("#stage canvas")
    assert client.graded()["done"] == 3
    page.fill("#sample-size", "3")
    page.press("#sample-size", "Enter")
    page.wait_for_selector("#sentence:has-text('Grade each knee')")
    assert page.inner_text("#name") == "Knee 1" and "broken off" not in page.inner_text("body")
    assert not page.faults

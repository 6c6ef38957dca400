"""How quick the report and review are in Chromium.

A key press is timed from the browser's event to the first frame after the next knee is in the page, which includes
saving the reading.
"""

import shutil
import statistics
import subprocess
import threading
import time
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from monai_siamgap import predict
from monai_siamgap.app.server import listen, server_of
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.outputs.report import write_report
from monai_siamgap.results.folder import ResultsFolder
from scripts.benchmark.inputs import Inputs
from scripts.timing import SIAMGAP

STOPWATCH = """() => {
  const stage = document.getElementById("stage");
  window.shown = new Promise((resolve) => addEventListener("keydown", (event) => {
    const observer = new MutationObserver(() => {
      if (!stage.querySelector("canvas")) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - event.timeStamp)));
    });
    observer.observe(stage, { childList: true });
  }, { once: true, capture: true }));
}"""


def time_keys(page: Page, folder: Path, knees: int, pause: float) -> None:
    session, times = ReviewSession(folder, "benchmark", knees + 1), []
    server = server_of(session)
    with listen(0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}")
        for _ in range(len(session) - 1):
            page.wait_for_selector("#stage canvas")
            page.wait_for_timeout(1000 * pause)
            page.evaluate(STOPWATCH)
            page.keyboard.press("2")
            times.append(page.evaluate("shown"))
        server.should_exit = True
        thread.join()
    slow = sum(it > 100 for it in times)
    print(f"{len(times)} key presses: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms, ", end="")
    print(f"{slow} over 100 ms")


def time_report(page: Page, folder: Path, rows: int) -> None:
    with ResultsFolder.writing(folder, ResultsFolder(folder).request) as results:
        film = results.films()[0]
        films = [replace(film, key=f"{at:016x}", file=f"knee {at}.png", knees=film.knees[:1]) for at in range(rows)]
        results.keep_only(films)
        report = write_report(results, films)
    began = time.perf_counter()
    page.goto(report.as_uri())
    opened = time.perf_counter()
    page.click("[data-sort=file]")
    print(f"A report of {rows} rows opens in {opened - began:.1f} s and sorts in {time.perf_counter() - opened:.1f} s")


def time_open(page: Page, films: Path, output: Path) -> None:
    began = time.perf_counter()
    command: list = [SIAMGAP, "open", films, "--output", output, "--no-browser", "--port", "0", "--reader", "benchmark"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        page.goto(next(it for it in process.stdout.readline().split() if it.startswith("http")))
        page.wait_for_selector("#choice:visible")
        shown = time.perf_counter()
        page.wait_for_selector("#stage canvas")
        print(f"siamgap open: the page after {shown - began:.1f} s, a knee after {time.perf_counter() - began:.1f} s")
        process.terminate()


def review(inputs: Inputs) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1400, "height": 900})
        for name, files in (("large films", inputs.films), ("crops", inputs.crops[::16])):
            predict(files, folder := inputs.new_folder(), inputs.grader)
            print(f"review, {name}: ", end="")
            time_keys(tab, folder, knees=20, pause=1)
        time_open(tab, inputs.folder_of(inputs.films, len(inputs.films)), inputs.new_folder())
        time_report(tab, folder, 50_000)

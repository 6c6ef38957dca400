"""The OHIF viewer, served on 127.0.0.1 and driven in Chromium."""

import json
import os
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pydicom

from tests.support import needs

CONFIG = {
    "extensions": [],
    "modes": [],
    "showStudyList": True,
    "showWarningMessageForCrossOrigin": False,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "dicomlocal",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomlocal",
            "sourceName": "dicomlocal",
            "configuration": {},
        }
    ],
}
FLAGS = [
    *("--use-angle=swiftshader", "--enable-unsafe-swiftshader"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
REPORT = "uid => window.services?.displaySetService.getActiveDisplaySets().find(it => it.SOPInstanceUID === uid)"
SHOW = f"""uid => {{
    const grid = window.services.viewportGridService;
    const displaySetInstanceUIDs = [({REPORT})(uid).displaySetInstanceUID];
    grid.setDisplaySetsForViewport({{ viewportId: grid.getActiveViewportId(), displaySetInstanceUIDs }});
}}"""
# OHIF can draw the film before it has chosen the report's annotations, and then shows them only when it draws again.
HAS_WORDS = """words => {
    if (document.querySelector("[data-cy=viewport-pane]").textContent.includes(words)) return true;
    window.services.cornerstoneViewportService.getRenderingEngine().render();
}"""
LABELS = """texts => texts.map(text => ({
    lines: [...text.children].map(line => line.textContent.trim()),
    box: (({ left, top, right, bottom }) => [left, top, right, bottom])(text.getBoundingClientRect()),
}))"""
ON_SCREEN = """corners => {
    const { cornerstoneViewportService, viewportGridService } = window.services;
    const viewport = cornerstoneViewportService.getCornerstoneViewport(viewportGridService.getActiveViewportId());
    const { left, top } = viewport.element.getBoundingClientRect();
    const { imageData } = viewport.getImageData();
    const points = corners.map(it => viewport.worldToCanvas(imageData.indexToWorld([...it, 0])));
    return points.flatMap(([x, y]) => [left + x, top + y]);
}"""


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/app-config.js":
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"window.config = {json.dumps(CONFIG)};".encode())
            return
        if not Path(self.translate_path(self.path)).is_file():
            self.path = "/index.html"
        super().do_GET()

    def log_message(self, *_):
        pass


class Viewer:
    def __init__(self, page, url):
        self.page, self.url, self.requests = page, url, []
        page.set_default_timeout(120_000)
        page.add_init_script("localStorage.shownTours = JSON.stringify(['basicViewerTour'])")
        page.context.on("request", lambda request: self.requests.append(request.url))

    def load(self, files):
        self.page.goto(f"{self.url}/localbasic")
        self.page.locator("input[type=file]").first.set_input_files(files)
        self.page.locator("[data-cy=viewport-pane]").get_by_text("W:").wait_for()  # the first film has been drawn

    def show(self, report, words):
        """Open a Structured Report, and wait for some of its words. Gives the labels that are drawn on the film."""
        uid = pydicom.dcmread(report).SOPInstanceUID
        self.page.wait_for_function(f"uid => !!({REPORT})(uid)", arg=uid)
        self.page.evaluate(SHOW, uid)
        self.page.wait_for_function(HAS_WORDS, arg=words, polling=1000)
        return self.page.locator(".svg-layer text").evaluate_all(LABELS)

    def on_screen(self, box):
        """Where a box of the film is shown."""
        return self.page.evaluate(ON_SCREEN, [list(box[:2]), list(box[2:])])


@contextmanager
def ohif():
    from playwright.sync_api import sync_playwright

    folder = needs(os.environ.get("SIAMGAP_OHIF"), "SIAMGAP_OHIF, the dist folder of the npm package @ohif/app")
    chromium = needs(shutil.which("chromium"), "chromium")
    handler = partial(Handler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
            page = browser.new_page(viewport={"width": 1600, "height": 1000}, service_workers="block")
            yield Viewer(page, f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()

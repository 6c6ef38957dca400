"""Remake the README's picture from the demo's averaged knees: python -m scripts.make_screenshot"""

import io
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import sync_playwright

from monai_siamgap.demo.films import write_films

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "open.png"
_WITHOUT_TEMPORARY_FOLDER = "#where { font-size: 0; } #where::after { content: 'films-results'; font-size: 12px; }"


def photograph(url: str) -> Image.Image:
    """The page once the films are graded, at a knee with a narrowed joint space."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 768})
        page.set_default_timeout(300_000)
        page.goto(url)
        page.click("#see-grades")
        page.wait_for_selector("#onward:has-text('labels')")
        page.goto(url)  # the page reloads itself when grading ends
        page.click("#rows tr:has(.kl3)")
        page.wait_for_selector("#stage[data-state=knee] canvas")
        page.wait_for_selector("#inset canvas")
        page.add_style_tag(content=_WITHOUT_TEMPORARY_FOLDER)
        page.mouse.move(0, 0)
        return Image.open(io.BytesIO(page.screenshot()))


def main() -> None:
    command = [str(Path(sys.executable).with_name("siamgap")), "open", "films", "--no-browser", "--port", "0"]
    with TemporaryDirectory() as folder:
        write_films(Path(folder, "films"), Path(folder, "labels.csv"))
        with subprocess.Popen([*command, "--reader", "Ann"], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                picture = photograph(re.findall(r"http://\S+", server.stdout.readline())[0])
            finally:
                server.kill()
    PICTURE.parent.mkdir(exist_ok=True)
    picture.convert("RGB").save(PICTURE, optimize=True)
    print(f"{PICTURE}: {PICTURE.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()

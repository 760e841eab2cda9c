"""Draw the pictures in docs/images/ from the demo's report: `python docs/pictures.py`. It needs Chromium."""

import shutil
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from covmodel import Result

IMAGES = Path(__file__).parent / "images"
WINDOW = {"width": 1200, "height": 844}  # shows the health plots in one row, and the first calls below them
COLOURS = 256  # enough for plots and text, and far smaller than full colour


def main() -> None:
    """Run the demo, open its report, and save the two pictures."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        sys.exit("Chromium is not on PATH. Install it, and run this again.")
    with TemporaryDirectory() as temporary, sync_playwright() as playwright:
        demo = Path(temporary, "demo")
        subprocess.run([sys.executable, "-m", "covmodel", "demo", "-o", demo], check=True)
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page = browser.new_page(viewport=WINDOW)
        page.goto((demo / "results" / "report.html").as_uri())
        page.wait_for_selector("#call-table tbody tr")
        save(page.screenshot(), "report.png")
        open_a_deletion(page, Result.load(demo / "results"))
        save(page.locator("dialog#call").screenshot(), "call.png")
        browser.close()


def open_a_deletion(page: Page, result: Result) -> None:
    """Open the plot of the most certain one-copy deletion of a few exons."""
    deletions = result.calls.query("filter == 'PASS' and cn == 1 and ploidy == 2 and 3 <= targets <= 5")
    call = deletions.nlargest(1, "quality").iloc[0]
    page.fill("#filters [name=sample]", call["sample"])
    page.fill("#filters [name=place]", f"{call['contig']}:{call['start']}-{call['end']}")
    page.wait_for_selector("#call-table tbody tr:only-child").click()
    page.wait_for_selector("dialog#call[open] svg")
    page.mouse.move(0, 0)  # so that no target is marked as pointed at


def save(screenshot: bytes, name: str) -> None:
    """Save a screenshot as a PNG with a palette."""
    IMAGES.mkdir(exist_ok=True)
    picture = Image.open(BytesIO(screenshot)).convert("RGB")
    picture.quantize(COLOURS, method=Image.Quantize.MAXCOVERAGE).save(IMAGES / name, optimize=True)
    print(f"Wrote {IMAGES / name}")


if __name__ == "__main__":
    main()

"""The report of 200 simulated exomes: its size, and the time to write and to open it. Needs Chromium."""

import shutil
import time
from pathlib import Path
from statistics import median

from harness import argument_parser, print_table, run_covmodel, run_script, work_folder
from playwright.sync_api import Browser, sync_playwright

from covmodel import Result
from covmodel.report import write_report

REPEATS = 3  # the median counts
# Each resolves with the page's clock, in seconds, once the browser has drawn the outcome.
DRAWN = "await new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
OPENED = f"async () => {{ {DRAWN}; return performance.now() / 1000 }}"
CLICKED = (
    f"async row => {{ const at = performance.now(); row.click(); {DRAWN}; return (performance.now() - at) / 1000 }}"
)


def write(out: Path, report: Path) -> float:
    result = Result.load(out)
    started = time.process_time()
    write_report(result, report)
    return time.process_time() - started


def read(browser: Browser, report: Path) -> dict[str, float]:
    with browser.new_page() as page:
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")
        page.goto(report.absolute().as_uri(), timeout=0)
        page.wait_for_selector("#call-table tbody tr")
        seconds = {"Seconds to open": page.evaluate(OPENED)}
        metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
        seconds["CPU seconds of its tab"] = metrics["ProcessTime"]
        for name, table in (("a call's plot", "call-table"), ("a sample's blind spots", "sample-table")):
            seconds[f"Seconds to show {name}"] = page.locator(f"#{table} tbody tr").first.evaluate(CLICKED)
            page.keyboard.press("Escape")
        return seconds


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--result", type=Path, help="measure this OUT of `covmodel run` instead")
    args = parser.parse_args()
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        parser.error("chromium is not on PATH")
    with work_folder(args.work) as work, sync_playwright() as playwright:
        out, report = args.result or work / "exome-out", work / "report.html"
        if not args.result:
            run_script(args.shared, "exome.py", work / "report-exome")
            run_covmodel(work / "report-exome" / "counts.tsv.gz", out)
        figures = {"CPU seconds to write": median(write(out, report) for _ in range(REPEATS))}
        figures["Size, MB"] = report.stat().st_size / 1e6
        with playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]) as browser:
            readings = [read(browser, report) for _ in range(REPEATS)]
        figures |= {name: median(reading[name] for reading in readings) for name in readings[0]}
    print_table([{"Measure": name, "Value": f"{value:.2f}"} for name, value in figures.items()])


if __name__ == "__main__":
    main()

"""The report of 200 simulated exomes: its size, and the time to write and to open it. Needs Chromium."""

import shutil
import time
from pathlib import Path
from statistics import median

from harness import argument_parser, exome_cohort, print_figures, run_covmodel, work_folder
from playwright.sync_api import Browser, sync_playwright

from covmodel import Result
from covmodel.report import write_report

REPEATS = 3  # the median counts

# Each script resolves with seconds by the page's clock, once the browser has drawn the outcome.
SECONDS_TO_OPEN = """async () => {
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() / 1000;
}"""
SECONDS_TO_CLICK = """async row => {
    const started = performance.now();
    row.click();
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return (performance.now() - started) / 1000;
}"""
CLICKED_TABLES = {"a call's plot": "call-table", "a sample's blind spots": "sample-table"}


def seconds_to_write(out: Path, report: Path) -> float:
    """Write the report of a result folder, and return the CPU seconds that it took."""
    result = Result.load(out)
    started = time.process_time()
    write_report(result, report)
    return time.process_time() - started


def seconds_to_read(browser: Browser, report: Path) -> dict[str, float]:
    """Open the report and click on a row of each table, and return the times by name."""
    with browser.new_page() as page:
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")
        page.goto(report.absolute().as_uri(), timeout=0)
        page.wait_for_selector("#call-table tbody tr")
        seconds = {"Seconds to open": page.evaluate(SECONDS_TO_OPEN)}
        for metric in session.send("Performance.getMetrics")["metrics"]:
            if metric["name"] == "ProcessTime":
                seconds["CPU seconds of its tab"] = metric["value"]
        for name, table in CLICKED_TABLES.items():
            row = page.locator(f"#{table} tbody tr").first
            seconds[f"Seconds to show {name}"] = row.evaluate(SECONDS_TO_CLICK)
            page.keyboard.press("Escape")
        return seconds


def main() -> None:
    """Print the report's size and times."""
    parser = argument_parser(__doc__)
    parser.add_argument("--result", type=Path, help="measure this OUT of `covmodel run` instead")
    args = parser.parse_args()
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        parser.error("chromium is not on PATH")
    with work_folder(args.work) as work, sync_playwright() as playwright:
        out = args.result
        if out is None:
            out = work / "exome-out"
            run_covmodel(exome_cohort(args.shared, work) / "counts.tsv.gz", out)
        report = work / "report.html"
        figures = {"CPU seconds to write": median(seconds_to_write(out, report) for _ in range(REPEATS))}
        figures["Size, MB"] = report.stat().st_size / 1e6
        with playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]) as browser:
            readings = [seconds_to_read(browser, report) for _ in range(REPEATS)]
    for name in readings[0]:
        figures[name] = median(reading[name] for reading in readings)
    print_figures({name: f"{value:.2f}" for name, value in figures.items()})


if __name__ == "__main__":
    main()

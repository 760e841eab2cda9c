"""Ways to read and to use report.html in Chromium."""

import shutil

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
ALL_ROWS = """id => {
    const lines = [], table = document.getElementById(id), next = table.querySelector(".pager button:last-child");
    for (;;) {
        for (const row of table.querySelectorAll("tbody tr")) lines.push([...row.cells].map(cell => cell.textContent));
        if (next.disabled) return lines;
        next.click();
    }
}"""


def rows(page, table="call-table"):
    return page.evaluate(ALL_ROWS, table)


def search(page, sample="", place=""):
    page.fill("[name=sample]", sample)
    page.fill("[name=place]", place)
    return sorted(row[0] for row in rows(page))


def press(page, selector):
    page.locator(selector).first.press("Enter")

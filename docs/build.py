"""Build the parts of the docs that come from the code. `make docs` runs this.

It writes the column tables of docs/outputs.md, and the API reference into docs/api/.
"""

import re
import shutil
from pathlib import Path

import pdoc
import pdoc.doc
import pdoc.render

import covmodel
from covmodel.data.columns import ALL_TABLES, Table

DOCS = Path(__file__).parent
PUBLIC_MODULES = ("covmodel", "covmodel.plots", "covmodel.report", "covmodel.simulate")
MARKED_TABLE = re.compile(r"(?P<opening><!-- columns of (?P<file>\S+) -->\n).*?(?=<!-- end of columns -->)", re.DOTALL)


def column_table(table: Table) -> str:
    """Return a Markdown table that describes the columns of one result table."""
    lines = ["| Column | Content |", "|---|---|"]
    for column in table.columns:
        condition = f" Only with {column.only_with}." if column.only_with else ""
        lines.append(f"| `{column.name}` | {column.meaning}{condition} |")
    return "\n".join(lines)


def with_current_columns(page: str) -> str:
    """Return a page with each of its marked tables written again from the declared columns."""
    tables = {table.file_name: table for table in ALL_TABLES}

    def rewritten(marked: re.Match[str]) -> str:
        return f"{marked['opening']}\n{column_table(tables[marked['file']])}\n\n"

    return MARKED_TABLE.sub(rewritten, page)


def write_api_reference(folder: Path) -> None:
    """Write a page for each public module, with the names in its `__all__`, into a new folder."""
    # The package imports its names on first use, and pdoc finds only those that it already holds.
    for name in covmodel.__all__:
        setattr(covmodel, name, getattr(covmodel, name))
    # pdoc would load the scripts for formulas and diagrams from other hosts.
    pdoc.render.configure(docformat="numpy", math=False, mermaid=False, show_source=False)
    modules = {name: pdoc.doc.Module.from_name(name) for name in PUBLIC_MODULES}
    folder.mkdir()
    for name, module in modules.items():
        page = folder / f"{name.replace('.', '/')}.html"
        page.parent.mkdir(exist_ok=True)
        page.write_text(pdoc.render.html_module(module, modules), encoding="utf-8")
    (folder / "index.html").write_text(pdoc.render.html_index(modules), encoding="utf-8")
    (folder / "search.js").write_text(pdoc.render.search_index(modules), encoding="utf-8")


def main() -> None:
    """Update docs/outputs.md, and replace docs/api/."""
    outputs = DOCS / "outputs.md"
    outputs.write_text(with_current_columns(outputs.read_text(encoding="utf-8")), encoding="utf-8")
    api = DOCS / "api"
    if api.exists():
        shutil.rmtree(api)
    write_api_reference(api)
    print(f"Updated {outputs}. The API reference starts at {api / 'index.html'}")


if __name__ == "__main__":
    main()

"""The parts of the docs that `make docs` builds from the code."""

import re
from pathlib import Path

import covmodel
from covmodel import plots
from covmodel.data.columns import ALL_TABLES, FACTORS
from docs.build import with_current_columns, write_api_reference

OUTPUTS = Path(__file__).parents[2] / "docs" / "outputs.md"


def test_the_column_tables_are_current():
    page = OUTPUTS.read_text(encoding="utf-8")
    assert with_current_columns(page) == page, "Run `make docs`."
    # The columns of factors.tsv depend on the model, so a sentence describes them.
    undescribed = [table for table in ALL_TABLES if f"<!-- columns of {table.file_name} -->" not in page]
    assert undescribed == [FACTORS]


def test_an_edited_column_table_is_written_again():
    page = OUTPUTS.read_text(encoding="utf-8")
    edited = page.replace("| `cn_quality` | How", "| `stale` | How")
    assert edited != page
    assert with_current_columns(edited) == page


def test_the_api_reference_has_the_public_names_and_needs_no_network(tmp_path):
    folder = tmp_path / "api"
    write_api_reference(folder)

    main_page = (folder / "covmodel.html").read_text(encoding="utf-8")
    for name in [*covmodel.__all__, "Workspace.fit", "Result.genotype", "Model.load"]:
        assert f'id="{name}"' in main_page
    plots_page = (folder / "covmodel" / "plots.html").read_text(encoding="utf-8")
    for name in plots.__all__:
        assert f'id="{name}"' in plots_page

    remote_resource = re.compile(r"""(\bsrc=|<link[^>]*href=|url\(|@import |\bfrom )["']?(https?:)?//""")
    for page in folder.rglob("*.html"):
        assert not remote_resource.search(page.read_text(encoding="utf-8")), page.name

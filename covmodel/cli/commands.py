"""The list of commands. Typer takes a command's options from its signature, and its help from its docstring."""

from typing import Annotated

import typer

from covmodel.cli.blind_spots import blind_spots
from covmodel.cli.call import call
from covmodel.cli.count import count
from covmodel.cli.demo import demo
from covmodel.cli.export import export
from covmodel.cli.genotype import genotype
from covmodel.cli.info import info
from covmodel.cli.merge import merge
from covmodel.cli.plot import plot
from covmodel.cli.report import report
from covmodel.cli.run import run
from covmodel.cli.simulate import simulate
from covmodel.cli.store import store
from covmodel.cli.update import update
from covmodel.cli.validate import validate
from covmodel.version import __version__

# In the order in which --help shows them.
COMMANDS = (
    run,
    call,
    update,
    merge,
    info,
    report,
    validate,
    count,
    store,
    plot,
    export,
    genotype,
    blind_spots,
    simulate,
    demo,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in COMMANDS:
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"covmodel {__version__}")
        raise typer.Exit


@app.callback()
def covmodel(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Call germline copy-number variants from the read counts of a cohort."""

"""Time the first `covmodel demo` after an install, which compiles the kernels, against a later one."""

import argparse
import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness import COVMODEL, measure_command, print_table


def compile_times(name: str, command: list[object]) -> dict[str, object]:
    """Return a table's row for one installation."""
    with TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        first = measure_command([*command, "demo"])
        later = measure_command([*command, "demo"])
    return {
        "covmodel": name,
        "First demo, seconds": f"{first.wall_seconds:.1f}",
        "A later one": f"{later.wall_seconds:.1f}",
        "Compiling, seconds": f"{first.wall_seconds - later.wall_seconds:.1f}",
        "Compiling, CPU seconds": f"{first.cpu_seconds - later.cpu_seconds:.1f}",
    }


def write_signatures() -> None:
    """List the compiled functions that the demo calls, in the order in which it first does."""
    from covmodel import cli
    from covmodel.core.numba_internals import _Cache
    from covmodel.core.precompile import SIGNATURES

    lines = []
    load = _Cache.load_overload

    def record(cache: Any, types: Any, context: Any) -> Any:
        lines.append(f"{cache._function.__module__} {cache._function.__name__} {tuple(types)!r}\n")
        return load(cache, types, context)

    _Cache.load_overload = record
    with suppress(SystemExit):
        cli.main(["demo"])
    SIGNATURES.write_text("".join(lines))


def main() -> None:
    """Print a row for this installation, and for any other."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="the `covmodel` program of another version")
    parser.add_argument("--write-signatures", action="store_true", help="renew covmodel/core/signatures.txt instead")
    args = parser.parse_args()
    if args.write_signatures:
        write_signatures()
        return
    rows = [compile_times("This version", [*COVMODEL])]
    if args.against:
        rows.append(compile_times(str(args.against), [args.against]))
    print_table(rows)


if __name__ == "__main__":
    main()

"""Options that take several files, as in `--variants *.vcf.gz`. The parser wants the option before each."""

import os
from collections.abc import Callable


def _is_variant_file(word: str) -> bool:
    from covmodel.io.paths import is_variant_file

    return is_variant_file(word)


# Each option takes the word after it, and then any more that pass its test. The first that does not is an INPUT.
TAKES_MORE: dict[str, Callable[[str], bool]] = {
    "--variants": _is_variant_file,
    "--dosage": lambda word: not os.path.isdir(word),
    "--reviewed": lambda word: word.lower().endswith(".json"),
}


def with_repeated_options(arguments: list[str]) -> list[str]:
    """Return a command line in which each of such an option's files follows the option's name."""
    repeated: list[str] = []
    for word in arguments:
        option = repeated[-2] if len(repeated) >= 2 else ""
        if option in TAKES_MORE and not word.startswith("-") and TAKES_MORE[option](word):
            repeated.append(option)
        repeated.append(word)
    return repeated

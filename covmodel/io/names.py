"""Users' names, in places that give some characters a meaning."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_LOOKS_ENCODED = re.compile(r"%(?=[0-9A-Fa-f]{2})")
_MARKUP = re.compile(
    r"""[\0-\x1f<>&"']"""  # control characters and HTML
    r"|^[#=+@-]"  # the start of a comment, or of a spreadsheet's formula
)
_NOT_IN_FILE_NAME = re.compile(
    r"[^\w.-]"
    r"|^[.-]"  # would hide the file, or pass for an option
    r"|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))",  # the place before a name that Windows keeps for a device
    re.IGNORECASE,
)
# Derived: a file's name may have 255 bytes, and a character takes up to four. That leaves 35 for a number and a suffix.
MAX_STEM_CHARACTERS = 55


def percent_encoded(text: str, special: re.Pattern[str]) -> str:
    """Encode what `special` matches as in a URL, so that `urllib.parse.unquote` gives the text back."""
    if "%" in text and not special.match("%"):
        text = _LOOKS_ENCODED.sub("%25", text)
    return special.sub(_encode_match, text)


def _encode_match(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode())


def label(name: str) -> str:
    """Return a name that is safe in a viewer which may take it for HTML, a comment or a formula."""
    return percent_encoded(name, _MARKUP)


def file_stems(names: Sequence[str]) -> list[str]:
    """Return a safe and distinct file name, without a suffix, for each name.

    A name that had to change, or that a file system could take for another, gets `~` and its number from 1.
    """
    safe_names = [_NOT_IN_FILE_NAME.sub("_", name)[:MAX_STEM_CHARACTERS] for name in names]
    uses = Counter(_folded(safe) for safe in safe_names)
    stems = []
    for index, safe in enumerate(safe_names):
        needs_number = safe != names[index] or uses[_folded(safe)] > 1
        stems.append(f"{safe}~{index + 1}" if needs_number else safe)
    return stems


def _folded(stem: str) -> str:
    """Return one form for all the names that a file system may take for the same, by letter case or Unicode form."""
    return unicodedata.normalize("NFKC", stem).upper().casefold()

"""Users' names, in places that give some characters a meaning."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_LOOKS_ENCODED = re.compile(r"%(?=[0-9A-Fa-f]{2})")
_MARKUP = re.compile(r"""[\0-\x1f<>&"']|^[#=+@-]""")
_NOT_IN_FILE_NAME = re.compile(r"[^\w.-]|^[.-]|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))", re.IGNORECASE)
MAX_STEM = 55  # characters, of up to four bytes each


def percent_encoded(text: str, special: re.Pattern[str]) -> str:
    """As in a URL, so that `urllib.parse.unquote` gives the text back."""
    if "%" in text and not special.match("%"):
        text = _LOOKS_ENCODED.sub("%25", text)
    return special.sub(_encoded, text)


def _encoded(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode())


def label(name: str) -> str:
    """For a viewer that may take a name for HTML, a comment or a formula."""
    return percent_encoded(name, _MARKUP)


def file_stems(names: Sequence[str]) -> list[str]:
    """A name that had to change, or that a file system could take for another, gets `~` and its number from 1."""
    stems = [_NOT_IN_FILE_NAME.sub("_", name)[:MAX_STEM] for name in names]
    folded = [unicodedata.normalize("NFKC", stem).upper().casefold() for stem in stems]
    uses = Counter(folded)
    return [stem if stem == names[i] and uses[folded[i]] == 1 else f"{stem}~{i + 1}" for i, stem in enumerate(stems)]

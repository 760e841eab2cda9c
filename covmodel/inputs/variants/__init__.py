"""Small variants: `reading.py` shares the files out, `htslib.py` opens one, and `decode.py` picks its sites."""

"""Count matrices: `formats.py` lists the formats, `readers/` reads them, and `join.py` joins several inputs."""

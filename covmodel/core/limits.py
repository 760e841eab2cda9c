"""The largest input that covmodel takes. Readers refuse anything past these."""

MAX_SAMPLES = 1_000_000
MAX_TARGETS = 20_000_000
MAX_COUNT = 1_000_000_000
MAX_POSITION = 2**31 - 1  # as in BAM and VCF
MAX_LINE_BYTES = 64 * 2**20

"""The largest input that covmodel takes. Readers refuse anything past these, before it can exhaust the memory."""

MAX_SAMPLES = 1_000_000  # by judgement: room for a biobank
MAX_TARGETS = 20_000_000  # by judgement: room for a human genome in bins of 200 bases
MAX_COUNT = 1_000_000_000  # a round number that the store's int32 can hold
MAX_POSITION = 2**31 - 1  # as in BAM and VCF
MAX_LINE_BYTES = 64 * 2**20  # room for over 60 characters for each of MAX_SAMPLES columns

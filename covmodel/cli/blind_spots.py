"""The `blind-spots` command."""

import sys

from covmodel.cli import shared_options as shared


def blind_spots(results: shared.Results, sample: shared.OnlySamples = None) -> None:
    """Print each sample's genes in which a deletion could have been missed."""
    from covmodel.calls.blind_spot_table import blind_spot_text
    from covmodel.result import Result

    result = Result.load(results)
    sys.stdout.buffer.writelines(blind_spot_text(result, result.sample_columns(sample or None)))

"""Tells the user why `--device auto` has chosen the CPU."""

from covmodel.blocks.cluster.workers import ask_workers
from covmodel.blocks.pool import Pool
from covmodel.core import device
from covmodel.core.log import get_logger, warn_at_once

logger = get_logger(__name__)


def explain_device(pool: Pool, asked_device: str) -> None:
    """Log why the pool's workers use no GPU, if the choice was left to them. Show it too where a GPU is expected."""
    if asked_device != "auto":
        return
    answers = [device.why_no_gpu()] if pool.client is None else ask_workers(pool.client, device.why_no_gpu).values()
    for no_gpu in dict.fromkeys(filter(None, answers)):
        message = f"The CPU is used, because no GPU can be ({no_gpu.reason})."
        if no_gpu.is_surprise:
            warn_at_once(logger, f"{message} With `--device cpu`, none is looked for.")
        else:
            logger.info(message)

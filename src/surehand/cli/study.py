"""`surehand study`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import surehand
from surehand.cli.options import (
    SEVERAL,
    Data,
    IgnoreExif,
)
from surehand.cli.terminal import show
from surehand.cli.train import PRESET_NETWORK, NetworkOptions

log = logging.getLogger(__name__)


def study(
    data: Data,
    /,
    *,
    out: Path,
    dropout: Annotated[list[str] | None, SEVERAL] = None,
    rates: Annotated[list[float] | None, SEVERAL] = None,
    seeds: Annotated[list[int] | None, SEVERAL] = None,
    samples: int = 24,
    ignore_exif: IgnoreExif = False,
    network: NetworkOptions = PRESET_NETWORK,
) -> int:
    """Compare dropout sites and sample counts, as the paper does.

    Args:
        out: The folder for models, tables and pictures. A rerun goes on from what is there.
        dropout: Any of none, enc, enc-fc, enc-m, enc-fc-m and fc-m. The default is all.
        rates: The dropout rates to try. The default is the preset's.
        seeds: Train once with each of these. The default is 0.
        samples: The most Monte Carlo samples.
    """
    from surehand.utils.distributed import rank

    options = surehand.TrainingOptions(**asdict(network))
    photos = surehand.read_dataset(data, exif=not ignore_exif)
    tables = surehand.run_study(
        photos,
        out,
        options,
        dropout,
        rates,
        seeds or [0],
        samples,
    )
    if rank() == 0:
        show(*tables, sep="\n\n")
    log.info("Wrote %s", out / "report.html")
    return 0

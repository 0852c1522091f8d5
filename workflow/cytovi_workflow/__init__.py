"""From a cohort's raw cytometry files to a paper's results with CytoVI."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anndata import AnnData

__version__ = "0.3.0"

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the Snakefile inside the package; a checkout has it at its root.
_ROOT = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent.parent
SNAKEFILE = str(_ROOT / "Snakefile")


def read_fcs(path: str | Path, *, decode: bool = True, dataset: int = 1) -> "AnnData":
    """Read one FCS file: every event and channel, neither compensated nor transformed.

    Parameters
    ----------
    decode
        Undo log amplification (`$PnE`) and gain (`$PnG`), and give time in seconds.
        `False` gives the stored values.
    dataset
        Which of the file's data sets, from 1.

    Returns
    -------
    `var` has `channel` (`$PnN`) and `marker` (`$PnS`), and `uns["keywords"]` the TEXT segment.
    """
    # The Snakefile imports this package, so numpy and anndata wait until here.
    from cytovi_workflow.formats.fcs.annotated import to_anndata

    return to_anndata(Path(path), decode, dataset)

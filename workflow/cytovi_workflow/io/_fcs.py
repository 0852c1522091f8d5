from pathlib import Path

from anndata import AnnData

from cytovi_workflow.formats.fcs.annotated import to_anndata


def read_fcs(path: str | Path, *, decode: bool = True, dataset: int = 1) -> AnnData:
    """Read one FCS file: every event and channel, neither compensated nor transformed.

    Parameters
    ----------
    path
        The file.
    decode
        Undo log amplification (`$PnE`) and gain (`$PnG`), and give time in seconds.
        `False` gives the stored values.
    dataset
        Which of the file's data sets, from 1.

    Returns
    -------
    AnnData
        `var` has `channel` (`$PnN`) and `marker` (`$PnS`), and `uns["keywords"]` the TEXT segment.
    """
    return to_anndata(Path(path), decode, dataset)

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
        Laid out as by `readfcs.read`, so that pytometry takes it. `var` has `n`, `channel`
        (`$PnN`), `marker` (`$PnS`), `PnR` and the like. `uns["meta"]` has the keywords in lower
        case and the matrix `spill`, and `uns["keywords"]` has them as the file spells them.
    """
    return to_anndata(Path(path), decode, dataset)

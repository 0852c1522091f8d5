"""An FCS file as AnnData."""

from pathlib import Path

import anndata
import pandas as pd

from cytovi_workflow.formats.fcs.read import FcsFile


def to_anndata(path: Path, decode: bool, dataset: int) -> anndata.AnnData:
    file = FcsFile(path, dataset)
    names = [channel.stain or channel.detector for channel in file.parameters]
    var = pd.DataFrame(
        {
            "channel": [channel.detector for channel in file.parameters],
            "marker": [channel.stain for channel in file.parameters],
        },
        index=anndata.utils.make_index_unique(pd.Index(names)),
    )
    # HDF5 reads a slash in a key as a folder.
    keywords = {key.replace("/", "_"): value for key, value in file.keywords.items()}
    values = file.read(0, file.n_events, decode=decode)
    return anndata.AnnData(values, var=var, uns={"keywords": keywords})

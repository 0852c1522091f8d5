"""Names that an h5ad file can hold as columns and keys."""


def hdf5_name(name: str) -> str:
    """HDF5 reads a slash as a folder."""
    return name.replace("/", "_")

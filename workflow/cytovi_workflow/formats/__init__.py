"""FCS, CSV and HDF5 files, in and out."""

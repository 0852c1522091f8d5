"""CytoVI: scvi-tools owns the layers and the saved format, this package how they run."""

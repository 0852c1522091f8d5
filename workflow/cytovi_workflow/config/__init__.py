"""The config, as strict models: one module per topic, joined in `root`."""

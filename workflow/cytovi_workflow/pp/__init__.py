"""Preprocessing: from raw channel values to what the model is given."""

"""Batch correction of marker values, in NumPy, before the encoder sees them."""

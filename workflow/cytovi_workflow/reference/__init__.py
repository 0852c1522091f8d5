"""A finished analysis as a reference, and new samples mapped onto it."""

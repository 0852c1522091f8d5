"""Comparisons of the model with other methods, and checks of the model itself."""

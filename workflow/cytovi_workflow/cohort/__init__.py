"""Samples joined into panels, and the balanced subsample."""

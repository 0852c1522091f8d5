"""Unmixing and compensation from single-stained controls."""

"""From an instrument's file to clean, transformed events."""

"""The robustness studies, one a file. Each has `measure`, `draw`, `TITLE` and `CAPTION`."""

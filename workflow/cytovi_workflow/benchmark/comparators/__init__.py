"""Integration methods, one a file. Each has `integrate(cells, options) -> Integrated`."""

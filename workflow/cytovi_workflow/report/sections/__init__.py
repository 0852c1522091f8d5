"""Every figure and summary, one section of the report a file."""

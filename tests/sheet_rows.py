"""Sample sheets in a line or two."""

from cytovi_workflow.sheets.samples import Sample


def samples(**columns):
    """Each column is a string of words, one per sample; `_` is a blank."""
    rows = zip(*(text.split() for text in columns.values()), strict=True)
    found = []
    for number, row in enumerate(rows):
        cells = {name: cell.strip("_") for name, cell in zip(columns, row, strict=True)}
        names = dict.fromkeys(["name", "key", "stem", "file"], f"s{number}")
        found.append(Sample(**names, batch=cells.pop("batch", "all"), metadata=cells))
    return found

import pytest

from cytovi_workflow.config.differential import Comparison


@pytest.fixture
def question():
    """Makes a sheet from its columns, with a comparison of its `group` column."""

    def make(columns, **settings):
        size = len(columns["group"])
        sheet = {"sample": range(size), "batch": ["all"] * size, "panel": [""] * size} | columns
        text = {name: [str(value) for value in values] for name, values in sheet.items()}
        return text, Comparison(column="group", **settings)

    return make

import pytest

from cytovi_workflow.config.differential import Comparison


@pytest.fixture
def question():
    """Makes a sheet from its columns, with a comparison of its `group` column."""

    def make(columns, **settings):
        size = len(next(iter(columns.values())))
        sheet = {"sample": range(size), "batch": ["all"] * size, "panel": [""] * size} | columns
        text = {name: [str(value) for value in values] for name, values in sheet.items()}
        asked = {} if {"formula", "time"} & set(settings) else {"column": "group"}
        return text, Comparison(**asked | settings)

    return make

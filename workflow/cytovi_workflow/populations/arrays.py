"""Array types for pydantic models, so that what was fitted travels as JSON; and fast medians."""

from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

_AS_LIST = PlainSerializer(np.ndarray.tolist)
Floats = Annotated[np.ndarray, PlainValidator(lambda x: np.asarray(x, np.float32)), _AS_LIST]
Integers = Annotated[np.ndarray, PlainValidator(lambda x: np.asarray(x, np.int32)), _AS_LIST]


def row_medians(values: np.ndarray) -> np.ndarray:
    """One partition of contiguous rows uses the vector units, which `np.median` does not."""
    values, half = np.array(values, order="C"), values.shape[1] // 2
    values.partition(half, axis=1)
    return (values[:, : values.shape[1] - half].max(axis=1) + values[:, half]) / 2

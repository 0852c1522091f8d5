"""Arrays inside pydantic models, so that what was fitted travels between jobs as JSON."""

from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

_AS_LIST = PlainSerializer(np.ndarray.tolist)
Floats = Annotated[np.ndarray, PlainValidator(lambda x: np.asarray(x, np.float32)), _AS_LIST]
Integers = Annotated[np.ndarray, PlainValidator(lambda x: np.asarray(x, np.int32)), _AS_LIST]

"""The base of all that is fitted and saved: plain data, which JSON holds exactly."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

Array = Annotated[
    np.ndarray,
    PlainValidator(lambda numbers: np.array(numbers, float)),
    PlainSerializer(np.ndarray.tolist),
]


class Fitted(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")

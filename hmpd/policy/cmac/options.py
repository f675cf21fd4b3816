"""The keys of `[learning.options]` that `cmac` takes."""

from dataclasses import dataclass
from typing import Annotated

from hmpd.schema import Between


@dataclass(frozen=True)
class Options:
    discount: Annotated[float, Between(0, 0.99)] = 0.1
    exploration: Annotated[float, Between(0, 10)] = 1.0
    patience: Annotated[int, Between(1, 1000)] = 2
    move_cost: Annotated[float, Between(0, 0.9)] = 0.01

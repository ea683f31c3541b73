"""The types of settings. Each states the values that `slr.settings` accepts for it."""

from typing import Annotated

from annotated_types import Interval, Len

MAX_SIDE = 512
MAX_RATE = 100

Size = Annotated[int, Interval(ge=1, le=4096)]
Count = Annotated[int, Interval(ge=1, le=100)]
Side = Annotated[int, Interval(ge=32, le=MAX_SIDE)]
Rate = Annotated[int, Interval(ge=1, le=MAX_RATE)]
Share = Annotated[float, Interval(ge=0, lt=1)]
Positive = Annotated[float, Interval(gt=0, le=1000)]
Epochs = Annotated[int, Interval(ge=1)]
Counts = Annotated[tuple[Count, ...], Len(1, 16)]
Sizes = Annotated[tuple[Size, ...], Len(1, 8)]
ThreeSizes = tuple[Size, Size, Size]

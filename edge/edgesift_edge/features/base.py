"""What every kind's features must be able to do."""

from collections.abc import Iterable
from typing import Any, Protocol

from edgesift_proto.arrays import Floats


class Featurizer(Protocol):
    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the filter's input, with no batch axis."""

    def __call__(self, clean: Any, /) -> Iterable[Floats]:
        """The filter's inputs for one decoded sample. Only a long clip has more than one."""

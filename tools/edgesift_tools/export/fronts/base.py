"""What every kind's front must be able to do."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from edgesift_proto.arrays import Array
from edgesift_tools.export.chain import Chain
from edgesift_tools.export.vectors import Example


class Front:
    # The oldest ONNX operator set that has what the chain needs.
    opset: ClassVar[int] = 13

    def chain(self) -> Chain:
        """From the app's input to the network's features."""
        raise NotImplementedError

    def inputs(self, clean: Any, *, fixed_size: bool) -> Iterable[Array]:
        """What an app passes for a decoded sample. `fixed_size` is for the TFLite file, which cannot resize."""
        raise NotImplementedError

    def examples(self, steps_over: Callable[[Any], float]) -> list[Example]:
        """The conformance vectors. `steps_over` says how far a decoded sample scores above the threshold."""
        raise NotImplementedError

    def other_files(self) -> dict[str, bytes]:
        return {}

"""Filters for samples whose features are one vector: text, table rows and tensors."""

from collections.abc import Sequence

from edgesift_tools.student.layers import Block, Conv
from edgesift_tools.student.lessons import Lessons
from edgesift_tools.student.network import Network


def perceptron(inputs: int, widths: Sequence[int], lessons: Lessons, *, linear_first: bool = False) -> Network:
    """`linear_first` makes the first layer an embedding, which loses less than a ReLU where it must be narrow."""
    layers = [
        Conv(before, after, relu=bool(at) or not linear_first)
        for at, (before, after) in enumerate(zip([inputs, *widths], widths, strict=False))
    ]
    return Network((1, 1, inputs), [Block(*layers)], "mean", [], lessons.classes, lessons.targets)

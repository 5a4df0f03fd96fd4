"""The filter's network: blocks of convolutions, a global pool, and one logit for each class."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edgesift_tools.student.layers import Block, Conv, Point


class Network(nn.Module):
    """Takes `[batch, height, width, channels]`. The first `targets` of its classes are the ones to forward."""

    def __init__(
        self,
        input_shape: tuple[int, ...],
        body: Sequence[Block],
        pool: Literal["mean", "max"],
        neck: Sequence[Conv],
        classes: int,
        targets: int,
    ) -> None:
        super().__init__()
        self.input_shape, self.pool, self.targets = input_shape, pool, targets
        self.input, self.pooled, self.score = Point(), Point(), Point()
        self.body = nn.ModuleList(body)
        self.neck = Block(*neck)
        self.head = Conv((neck or body[-1].convs)[-1].width, classes, relu=False, norm=False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def blocks(self) -> list[Block]:
        return [block for block in self.body if isinstance(block, Block)]

    @property
    def convs(self) -> list[Conv]:
        """In the order in which they run."""
        return [*(conv for block in (*self.blocks, self.neck) for conv in block.convs), self.head]

    def pooled_size(self) -> tuple[int, int]:
        """The height and width of the last map."""
        size = np.array(self.input_shape[:2])
        for conv in (conv for block in self.blocks for conv in block.convs):
            size = (size + 2 * np.array(conv.padding) - conv.weight.shape[2:]) // conv.stride + 1
        return int(size[0]), int(size[1])

    def fold_norms(self) -> None:
        for conv in self.convs:
            conv.fold_norm()

    def maps(self, inputs: Tensor) -> list[Tensor]:
        """The input and each block's output, as `[batch, channels, height, width]`."""
        maps = [self.input(inputs.permute(0, 3, 1, 2).clone())]
        for block in self.blocks:
            maps.append(block(maps[-1]))
        return maps

    def embed(self, last_map: Tensor) -> Tensor:
        pool = functional.avg_pool2d if self.pool == "mean" else functional.max_pool2d
        embedding: Tensor = self.neck(self.pooled(pool(last_map, last_map.shape[2:])))
        return embedding

    def logits(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.head(embedding).flatten(1).float()
        return logits

    def collapse(self, logits: Tensor) -> Tensor:
        """The score: the log odds of all targets against all other classes."""
        score: Tensor = self.score(logits[:, : self.targets].logsumexp(1) - logits[:, self.targets :].logsumexp(1))
        return score

    def forward(self, inputs: Tensor) -> Tensor:
        return self.logits(self.embed(self.maps(inputs)[-1]))

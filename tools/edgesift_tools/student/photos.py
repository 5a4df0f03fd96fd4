"""Filters for photos: as much of a pretrained MobileNet as fits, or a small network from random weights."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from edgesift_edge.features.image import centred
from edgesift_proto.kinds.image import Thumbnail
from edgesift_proto.limits import KB
from edgesift_tools import hardware
from edgesift_tools.int8.scales import PIXEL_GRID
from edgesift_tools.progress import track
from edgesift_tools.student.distillation import distil, widest
from edgesift_tools.student.export import file_size
from edgesift_tools.student.layers import Block, Conv
from edgesift_tools.student.lessons import Batch, Lessons, Recipe, Sampler, Student
from edgesift_tools.student.mobilenet import mobilenet
from edgesift_tools.student.network import Network
from edgesift_tools.student.optimizer import MuonAdam
from edgesift_tools.student.training import Trainer, usual_optimizer

_MOST_HEAD_VIEWS = 10_000
_HEAD_STEPS = 1000
_TEMPERATURE = 2.0
_LABEL_WEIGHT = 0.3
_FEATURE_WEIGHT = 10.0
# Under these, too little of the pretrained network is left, or its features are far from what it sees.
_PRETRAINED_FROM_BYTES = 128 * KB
_PRETRAINED_FROM_SIDE = 32


def default_recipe(lessons: Lessons, max_size: int) -> Recipe:
    side, rows = max(lessons.spec.width, lessons.spec.height), len(lessons.windows)
    if max_size < _PRETRAINED_FROM_BYTES or side < _PRETRAINED_FROM_SIDE:
        steps = int(np.clip(rows, 500, 4000))
        shape = {"pretrained": 0, "side": min(side, 96)}
        return Recipe(max_size=max_size, steps=steps, int8_steps=steps // 10, augment=0.4, mix=0.25, shape=shape)
    return Recipe(
        max_size=max_size,
        steps=int(np.clip(rows, 200, 1500)),
        int8_steps=int(np.clip(rows // 20, 10, 40)),
        int8_rate=1e-5,
        batch=32,
        rate=1.2e-3,
        decay=0.05,
        augment=0.7,
        shape={"pretrained": 1, "side": 224},
    )


def train(lessons: Lessons, recipe: Recipe, trainer: Trainer) -> Student:
    scale = recipe.shape["side"] / max(lessons.spec.width, lessons.spec.height)
    size = Thumbnail(max(1, round(lessons.spec.width * scale)), max(1, round(lessons.spec.height * scale)))
    return (_from_mobilenet if recipe.shape["pretrained"] else _from_random_weights)(lessons, size, recipe, trainer)


class PhotoViews:
    """Crops, mirror images, and changes of light and colour."""

    def __init__(self, lessons: Lessons, size: Thumbnail, strength: float, mirror: bool) -> None:
        self._lessons, self._size, self._strength, self._mirror = lessons, size, strength, mirror

    def __call__(self, rows: Tensor) -> Batch:
        count = len(rows)
        # Every sample has a strength of its own, so that nearly clean views are common.
        strength = self._strength * torch.rand(count, 1)
        sides = 1 - strength * (0.35 + 0.25 * torch.rand(count, 2)).clamp_max(0.8 / max(self._strength, 1e-6))
        corners = (1 - sides) * torch.rand(count, 2)
        boxes = torch.cat([corners, corners + sides], 1).clamp(0, 1).numpy()
        size = (self._size.width, self._size.height)
        crops = []
        for window, box, flip in zip(self._lessons.windows.take(rows), boxes, torch.rand(count) < 0.5, strict=True):
            picture = Image.fromarray(window)
            crop = np.asarray(picture.resize(size, Image.Resampling.BILINEAR, tuple(box * (picture.size * 2))))
            crops.append(crop[:, ::-1] if flip and self._mirror else crop)

        def around_one(spread: float, values: int = 1) -> Tensor:
            return (1 + spread * strength * (2 * torch.rand(count, values) - 1))[:, None]

        grey = torch.full((3, 3), 1 / 3)
        colours = (grey + (torch.eye(3) - grey) * around_one(0.6)) * around_one(0.4) * around_one(0.1, 3)
        pixels = torch.from_numpy(centred(np.stack(crops)))
        pixels = torch.baddbmm(around_one(0.5) - 1, pixels.flatten(1, 2), colours).clamp_(-2, 2).view_as(pixels)
        return Batch(pixels, self._lessons.wanted[rows])


def _from_random_weights(lessons: Lessons, size: Thumbnail, recipe: Recipe, trainer: Trainer) -> Student:
    def make(width: int) -> Network:
        side = max(size.width, size.height)
        stride = 2 if side > 32 else 1
        body, channels, side = [Block(Conv(3, width, 3, stride))], width, side // stride
        while len(body) < 3 or side > 6:
            wider = min(2 * channels, 8 * width)
            stride = 2 if side > 4 else 1
            body.append(Block(Conv(channels, channels, 3, stride, depthwise=True), Conv(channels, wider)))
            channels, side = wider, -(-side // stride)
            if side <= 16:
                body.append(Block(Conv(channels, channels, 3, depthwise=True), Conv(channels, channels), residual=True))
        return Network((size.height, size.width, 3), body, "mean", [], lessons.classes, lessons.targets)

    network = widest(make, range(4, 25, 2), recipe.max_size)
    views = PhotoViews(lessons, size, recipe.augment, mirror=False)
    distil(network, lessons, views, recipe, trainer)
    return Student(size, network, views, PIXEL_GRID)


def _from_mobilenet(lessons: Lessons, size: Thumbnail, recipe: Recipe, trainer: Trainer) -> Student:
    """The whole network needs only a new head. A shortened one is then trained to copy the whole one."""
    views = PhotoViews(lessons, size, recipe.augment, mirror=True)
    body, neck = mobilenet()

    def assemble(blocks: list[Block], last: Conv) -> Network:
        return Network((size.height, size.width, 3), blocks, "mean", [last], lessons.classes, lessons.targets)

    def shortened() -> Iterator[Network]:
        """From the longest down. Each ends inside a block, where the channels are many."""
        for end in range(len(body) - 1, 3, -1):
            wide = [conv for conv in body[end].convs if conv.relu or conv.depthwise]
            for width in (256, 144, 96):
                yield assemble([*body[:end], Block(*wide)], Conv(wide[-1].width, width))

    network = whole = assemble(body, neck).to(hardware.device())
    _train_head(whole, views, lessons.sampler(), min(_MOST_HEAD_VIEWS, 4 * len(lessons.windows)), trainer)
    if file_size(whole) > recipe.max_size:
        fitting = next((each for each in shortened() if file_size(each) <= recipe.max_size), None)
        if fitting is None:
            return _from_random_weights(lessons, size, recipe, trainer)
        network = copy.deepcopy(fitting)
        _copy(network, whole, views, lessons.sampler(), recipe, trainer)
    return Student(size, network, views, PIXEL_GRID)


def _train_head(network: Network, views: PhotoViews, draw: Sampler, count: int, trainer: Trainer) -> None:
    """The rest of the network stays as it is, so each view passes through it only once."""
    network.eval()
    embeddings, wanted = [], []
    for _ in track(range(-(-count // 32)), "Looking at the photos"):
        batch = views(draw(32)).to(hardware.device())
        with torch.no_grad(), hardware.fast_math():
            embeddings.append(network.embed(network.maps(batch.inputs)[-1]).float())
        wanted.append(batch.wanted)
    seen, answers = torch.cat(embeddings), torch.cat(wanted)
    mean, spread = seen.mean(0), seen.var(0).mean().sqrt()
    seen = (seen - mean) / spread
    head = network.head
    nn.init.zeros_(head.weight)

    def loss() -> Tensor:
        rows = torch.randint(len(seen), (256,))
        return functional.cross_entropy(network.logits(functional.dropout(seen[rows], 0.2)), answers[rows])

    optimizer = MuonAdam([{"params": list(head.parameters()), "rate": 1e-3, "decay": 3.0}])
    trainer.run("Training the filter's head", head, optimizer, _HEAD_STEPS, loss)
    with torch.no_grad():
        head.weight.div_(spread)
        head.bias.sub_((head.weight * mean).sum((1, 2, 3)))


def _copy(network: Network, guide: Network, views: PhotoViews, draw: Sampler, recipe: Recipe, trainer: Trainer) -> None:
    """The guide answers each altered and mixed view.

    Its embedding and its last map are asked for too, through layers that are not kept.
    """
    guess_embedding, guess_map = (
        Conv(own.width, wanted.width, relu=False, norm=False)
        for own, wanted in zip(network.convs[-2:-4:-1], guide.convs[-2:-4:-1], strict=True)
    )
    model = nn.ModuleList([network, guess_embedding, guess_map]).to(hardware.device()).train()
    guide = copy.deepcopy(guide)
    guide.fold_norms()

    def loss() -> Tensor:
        batch = views(draw(recipe.batch)).mixed(recipe.mix).to(hardware.device())
        with hardware.fast_math():
            with torch.no_grad():
                wanted_map = guide.maps(batch.inputs)[-1]
                wanted_embedding = guide.embed(wanted_map)
                wanted = guide.logits(wanted_embedding)
            last_map = network.maps(batch.inputs)[-1]
            embedding = network.embed(last_map)
            logits = network.logits(embedding)
            while last_map.shape[2:] != wanted_map.shape[2:]:
                last_map = functional.avg_pool2d(last_map, 3, 2, 1)
            pairs = ((guess_embedding(embedding), wanted_embedding), (guess_map(last_map), wanted_map))
        softened = functional.cross_entropy(logits / _TEMPERATURE, (wanted / _TEMPERATURE).softmax(1)) * _TEMPERATURE
        unlike = sum(1 - functional.cosine_similarity(own.float(), other.float()).mean() for own, other in pairs)
        return softened + _LABEL_WEIGHT * functional.cross_entropy(logits, batch.wanted) + _FEATURE_WEIGHT * unlike

    trainer.run("Training the filter", model, usual_optimizer(model, recipe.rate, recipe.decay), recipe.steps, loss)
    network.eval()

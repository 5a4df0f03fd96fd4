"""The stages that every kind's filter goes through: learning from the teacher, then learning to live in INT8."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgesift_proto.errors import EdgesiftError
from edgesift_proto.limits import KB
from edgesift_tools import hardware
from edgesift_tools.student.export import file_size
from edgesift_tools.student.lessons import Lessons, Recipe, Student, Views
from edgesift_tools.student.network import Network
from edgesift_tools.student.quantization import prepare
from edgesift_tools.student.training import Trainer, gentle_optimizer, usual_optimizer

_HINT_WEIGHT = 4.0
_CALIBRATION_SAMPLES = 256
_SCORE_RANGE = 13


def widest(make: Callable[[int], Network], widths: range, max_size: int) -> Network:
    """The network of the greatest width whose files fit."""
    low, high = -1, len(widths)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if file_size(make(widths[middle])) <= max_size else (low, middle)
    if low < 0:
        needed = file_size(make(widths[0])) // KB + 1
        raise EdgesiftError(f"no filter for this data fits {max_size} bytes; --max-size must be {needed}KB at least")
    return make(widths[low])


def distil(network: Network, lessons: Lessons, views: Views, recipe: Recipe, trainer: Trainer) -> None:
    """Teaches the whole class distribution, and the one answer that counts once more.

    Hints, one for each position, are asked of the last block but one.
    """
    draw = lessons.sampler()
    example = views(draw(2)).hints
    guess_hints = nn.Linear(network.blocks[-1].convs[-1].width, 1 if example is None else example.shape[-1])
    model = nn.ModuleList([network.to(hardware.device()), guess_hints.to(hardware.device()), draw]).train()

    has_margin = (lessons.wanted[:, : lessons.targets].sum(1) == 0) & (recipe.margin > 0)

    def loss() -> Tensor:
        rows = draw(recipe.batch)
        batch = views(rows).mixed(recipe.mix, spared=has_margin[rows]).to(hardware.device())
        with hardware.fast_math():
            maps = network.maps(batch.inputs)
            logits = network.logits(network.embed(maps[-1]))
        score, wanted = network.collapse(logits), batch.wanted[:, : network.targets].sum(1).clamp(0, 1)
        draw.note(rows, (score.sigmoid() - wanted).abs())
        total = functional.cross_entropy(logits, batch.wanted) + functional.binary_cross_entropy_with_logits(
            score + recipe.margin * (wanted == 0), wanted
        )
        if batch.hints is not None:
            guessed = guess_hints(maps[-2].permute(0, 2, 3, 1).float())
            total = total + _HINT_WEIGHT * functional.mse_loss(guessed, batch.hints)
        return total

    trainer.run("Training the filter", model, usual_optimizer(model, recipe.rate, recipe.decay), recipe.steps, loss)
    network.eval()


def to_int8(student: Student, lessons: Lessons, recipe: Recipe, trainer: Trainer) -> Network:
    """A copy of the network under fake quantization, trained to give the float network's answers.

    Where rounding leaves only noise, training can add more than it removes, and is then undone.
    """
    guide, draw = student.network.eval(), lessons.sampler()
    network = copy.deepcopy(guide)
    calibrating, judging = (
        [student.views(draw(32)).inputs.to(hardware.device()) for _ in range(_CALIBRATION_SAMPLES // 32)]
        for _ in range(2)
    )
    prepare(network, calibrating, student.input_grid)
    untrained = copy.deepcopy(network)

    def drift(logits: Tensor, wanted: Tensor) -> Tensor:
        return functional.smooth_l1_loss(
            network.collapse(logits), guide.collapse(wanted).clamp(-_SCORE_RANGE, _SCORE_RANGE)
        )

    def loss() -> Tensor:
        inputs = student.views(draw(recipe.batch)).inputs.to(hardware.device())
        with torch.no_grad():
            wanted = guide(inputs)
        logits = network(inputs)
        return drift(logits, wanted) + functional.cross_entropy(logits / 2, (wanted / 2).softmax(1))

    trainer.run("Training it in INT8", network, gentle_optimizer(network, recipe.int8_rate), recipe.int8_steps, loss)
    with torch.no_grad():
        answers = torch.cat([guide(batch) for batch in judging])
        return min((network, untrained), key=lambda each: float(drift(torch.cat(list(map(each, judging))), answers)))

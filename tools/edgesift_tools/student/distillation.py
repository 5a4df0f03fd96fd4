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
from edgesift_tools.student.lessons import Recipe, Student, Views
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


def distil(network: Network, views: Views, recipe: Recipe, trainer: Trainer) -> None:
    """Teaches the whole class distribution. Hints, one for each position, are asked of the last block but one."""
    example = views(2).hints
    width = network.blocks[-1].convs[-1].width if network.blocks else 1
    guess_hints = nn.Linear(width, 1 if example is None else example.shape[-1])
    model = nn.ModuleList([network, guess_hints]).to(hardware.device()).train()

    def loss() -> Tensor:
        batch = views(recipe.batch).mixed(recipe.mix).to(hardware.device())
        with hardware.fast_math():
            maps = network.maps(batch.inputs)
            logits = network.logits(network.embed(maps[-1]))
        total = functional.cross_entropy(logits, batch.wanted)
        if batch.hints is not None:
            guessed = guess_hints(maps[-2].permute(0, 2, 3, 1).float())
            total = total + _HINT_WEIGHT * functional.mse_loss(guessed, batch.hints)
        return total

    trainer.run("Training the filter", model, usual_optimizer(model, recipe.rate, recipe.decay), recipe.steps, loss)
    network.eval()


def to_int8(student: Student, recipe: Recipe, trainer: Trainer) -> Network:
    """A copy of the network under fake quantization, trained to give the float network's answers.

    Where rounding leaves only noise, training can add more than it removes, and is then undone.
    """
    guide = student.network.eval()
    network = copy.deepcopy(guide)
    calibrating, judging = (
        [student.views(32).inputs.to(hardware.device()) for _ in range(_CALIBRATION_SAMPLES // 32)] for _ in range(2)
    )
    prepare(network, calibrating, student.input_grid)
    untrained = copy.deepcopy(network)

    def drift(logits: Tensor, wanted: Tensor) -> Tensor:
        return functional.smooth_l1_loss(
            network.collapse(logits), guide.collapse(wanted).clamp(-_SCORE_RANGE, _SCORE_RANGE)
        )

    def loss() -> Tensor:
        inputs = student.views(recipe.batch).inputs.to(hardware.device())
        with torch.no_grad():
            wanted = guide(inputs)
        logits = network(inputs)
        return drift(logits, wanted) + functional.cross_entropy(logits / 2, (wanted / 2).softmax(1))

    trainer.run("Training it in INT8", network, gentle_optimizer(network, recipe.int8_rate), recipe.int8_steps, loss)
    with torch.no_grad():
        answers = torch.cat([guide(batch) for batch in judging])
        return min((network, untrained), key=lambda each: float(drift(torch.cat(list(map(each, judging))), answers)))

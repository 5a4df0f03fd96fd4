"""MobileNetV4-Conv-Small (Qin et al., 2024) as filter layers, with timm's ImageNet weights."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from edgesift_tools.hub import downloading
from edgesift_tools.student.layers import Block, Conv

REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_MEAN = torch.tensor([0.485, 0.456, 0.406])
_STD = torch.tensor([0.229, 0.224, 0.225])
_BLOCKS_PER_STAGE = (2, 2, 6, 6, 1)


def mobilenet() -> tuple[list[Block], Conv]:
    """The body, which takes the device's centred pixels, and the neck. Each has 1.2 million weights."""
    with downloading(REPOSITORY):
        weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))

    def conv(name: str, norm: str, stride: int = 1, relu: bool = True) -> Conv:
        kernel = weights[f"{name}.weight"]
        outputs, inputs, size, _ = kernel.shape
        layer = Conv(inputs, outputs, size, stride, depthwise=inputs == 1, relu=relu)
        state = {key.replace(norm, "norm"): value for key, value in weights.items() if key.startswith(f"{norm}.")}
        layer.load_state_dict(state | {"weight": kernel, "bias": layer.bias})
        return layer

    def block(name: str, stride: int) -> Block:
        if f"{name}.conv.weight" in weights:
            return Block(conv(f"{name}.conv", f"{name}.bn1", stride))
        parts = (("dw_start", 1, False), ("pw_exp", 1, True), ("dw_mid", stride, True), ("pw_proj", 1, False))
        convs = [
            conv(f"{name}.{part}.conv", f"{name}.{part}.bn", part_stride, relu)
            for part, part_stride, relu in parts
            if f"{name}.{part}.conv.weight" in weights
        ]
        return Block(*convs, residual=stride == 1)

    stem = conv("conv_stem", "bn1", 2)
    _take_centred_pixels(stem)
    body = [Block(stem)]
    for stage, count in enumerate(_BLOCKS_PER_STAGE):
        body += [block(f"blocks.{stage}.{index}", 2 if index == 0 and count > 1 else 1) for index in range(count)]
    return body, conv("conv_head", "norm_head")


@torch.no_grad()
def _take_centred_pixels(stem: Conv) -> None:
    """Folds ImageNet's normalisation into the stem, whose input is `(byte - 128) / 64`."""
    assert stem.norm and stem.norm.running_mean is not None
    stem.norm.running_mean -= stem.weight.sum((2, 3)) @ ((128 / 255 - _MEAN) / _STD)
    stem.scale_inputs(64 / 255 / _STD)

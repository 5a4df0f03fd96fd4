"""Pretrained encoders with their preprocessing bound in, so that the exported model takes windows as they are."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from edgesift_proto.arrays import Array
from edgesift_proto.bundle import TOKENIZER
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.kinds import AnyInput
from edgesift_proto.kinds.audio import AudioInput
from edgesift_proto.kinds.image import ImageInput
from edgesift_proto.kinds.text import TextInput
from edgesift_proto.manifests import TokenFeed
from edgesift_tools.hub import downloading

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class Encoder(nn.Module):
    """Gives `[batch, width]`, or `[batch, frames, width]`."""

    spec: AnyInput
    feed: Any = None
    # How many leading axes of its arguments vary between calls.
    free_axes = 1

    def arguments(self, windows: Array) -> dict[str, Tensor]:
        """The exported model's inputs."""
        return {"windows": torch.from_numpy(windows.copy())}

    def save_companions(self, folder: Path) -> None:
        """Writes the files that the server needs beside `model.onnx`."""


def weights_digest(module: nn.Module) -> str:
    digest = hashlib.sha256(type(module).__name__.encode())
    for tensor in module.state_dict().values():
        digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy())
    return digest.hexdigest()


def pretrained(loader: Any, name: str, **settings: object) -> Any:
    with downloading(name):
        return loader.from_pretrained(name, dtype=torch.float32, **settings).eval()


def processor_settings(name: str) -> dict[str, Any]:
    """A model's `preprocessor_config.json`. transformers' own image processors would need torchvision."""
    with downloading(name):
        settings: dict[str, Any] = transformers.FeatureExtractionMixin.get_feature_extractor_dict(name)[0]
    return settings


class WhisperFrames(nn.Module):
    """Whisper's log-mel features from a waveform, in operators that export to ONNX."""

    dft: Tensor
    bank: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        extractor = transformers.WhisperFeatureExtractor(feature_size=bands)
        self._size, self._hop = extractor.n_fft, extractor.hop_length
        waves = torch.fft.rfft(torch.diag(torch.hann_window(self._size, dtype=torch.float64))).T
        self.register_buffer("dft", torch.cat([waves.real, waves.imag])[:, None].float())
        self.register_buffer("bank", torch.tensor(extractor.mel_filters.T).float().repeat(1, 2))

    def forward(self, waves: Tensor) -> Tensor:
        with torch.autocast(waves.device.type, enabled=False):
            padded = functional.pad(waves[:, None], (self._size // 2,) * 2, mode="reflect")
            parts = functional.conv1d(padded, self.dft, stride=self._hop)[..., :-1]
            logs = (self.bank @ (parts * parts)).clamp_min(1e-10).log10()
            return (torch.maximum(logs, logs.amax((1, 2), keepdim=True) - 8) + 4) / 4


class SpeechEncoder(Encoder):
    """The first four layers of a Whisper encoder, with its positions cut to the window. Later ones add nothing."""

    _LAYERS = 4
    _MOST_FRAMES = 50

    def __init__(self, name: str, spec: AudioInput) -> None:
        super().__init__()
        model = pretrained(transformers.AutoModel, name)
        if model.config.model_type != "whisper":
            raise EdgesiftError(
                f"the encoder for audio must be a Whisper model, and {name} is {model.config.model_type}"
            )
        encoder, frames = model.encoder, (spec.window_samples // 160 + 1) // 2
        self.spec = spec
        self.frames = WhisperFrames(model.config.num_mel_bins)
        self.stem = nn.Sequential(encoder.conv1, nn.GELU(), encoder.conv2, nn.GELU())
        self.positions = nn.Parameter(encoder.embed_positions.weight[:frames].clone())
        self.layers = encoder.layers[: self._LAYERS]
        self._merged = -(-frames // self._MOST_FRAMES)

    def forward(self, windows: Tensor) -> Tensor:
        hidden = self.stem(self.frames(windows)).transpose(1, 2) + self.positions
        for layer in self.layers:
            hidden = layer(hidden, None)
        hidden = functional.layer_norm(hidden, self.positions.shape[1:])
        if self._merged > 1:
            hidden = functional.avg_pool1d(hidden.transpose(1, 2), self._merged).transpose(1, 2)
        return hidden


class Normalised(nn.Module):
    """RGB bytes, channels last, as the floats that a picture model takes."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        scale = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
        mean, std = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize", True) else (0, 1)
        self.register_buffer("mean", torch.tensor(mean) / scale)
        self.register_buffer("std", torch.tensor(std) / scale)

    def forward(self, windows: Tensor) -> Tensor:
        return ((windows.float() - self.mean) / self.std).permute(0, 3, 1, 2)


class PictureEncoder(Encoder):
    """Any picture model of transformers. It sees the whole picture, so that nothing at an edge is lost."""

    def __init__(self, name: str) -> None:
        super().__init__()
        settings = processor_settings(name)
        if "image_mean" not in settings:
            raise EdgesiftError(f"{name} is not a picture model")
        width, height = picture_size(settings)
        self.spec = ImageInput(width, height)
        self.normalised = Normalised(settings)
        self.model: Callable[..., Any] = pretrained(transformers.AutoModel, name).to(memory_format=torch.channels_last)

    def forward(self, windows: Tensor) -> Tensor:
        output = self.model(pixel_values=self.normalised(windows))
        hidden: Tensor = output.last_hidden_state
        return hidden.mean((2, 3)) if hidden.ndim == 4 else torch.cat([hidden[:, 0], hidden.mean(1)], 1)


class Tokenizing(Encoder):
    """Takes token numbers. The server makes them with the model's own tokenizer, which travels in the bundle."""

    free_axes = 2

    def use_tokenizer(self, name: str, most_tokens: int) -> None:
        with downloading(name):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.spec = TextInput()
        self.feed = TokenFeed(min(most_tokens, self._tokenizer.model_max_length), self._tokenizer.pad_token_id or 0)

    def arguments(self, windows: Array) -> dict[str, Tensor]:
        tokens = self._tokenizer(windows.tolist(), padding=True, truncation=True, max_length=self.feed.max_tokens)
        return {name: torch.tensor(tokens[name]) for name in ("input_ids", "attention_mask")}

    def save_companions(self, folder: Path) -> None:
        self._tokenizer.backend_tokenizer.no_padding()
        self._tokenizer.backend_tokenizer.no_truncation()
        self._tokenizer.backend_tokenizer.save(str(folder / TOKENIZER), pretty=False)


class SentenceEncoder(Tokenizing):
    """The mean of a text model's token vectors, at unit length."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = pretrained(transformers.AutoModel, name)
        self.use_tokenizer(name, 256)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        hidden = self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return functional.normalize((hidden * attention_mask[..., None]).sum(1).float())


def picture_size(settings: dict[str, Any]) -> tuple[int, int]:
    """The width and height that a model finally takes."""
    size = settings["crop_size"] if settings.get("do_center_crop") else settings["size"]
    if isinstance(size, dict) and "width" in size:
        return size["width"], size["height"]
    side = size["shortest_edge"] if isinstance(size, dict) else size
    return side, side

"""A Hugging Face classifier as the cloud model: exported unchanged, with its own preprocessing bound to it."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from edgesift_proto.bundle import MODEL_ONNX
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.kinds.image import ImageInput
from edgesift_proto.manifests import CloudSpec
from edgesift_tools.cache import cache_path
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.hub import downloading
from edgesift_tools.kinds import KINDS
from edgesift_tools.kinds.audio import window_for
from edgesift_tools.options import TeacherOptions
from edgesift_tools.progress import say
from edgesift_tools.staging import staged
from edgesift_tools.teachers import encoders
from edgesift_tools.teachers.export import export_module
from edgesift_tools.teachers.labels import distinct, read_labels
from edgesift_tools.teachers.teacher import Teacher
from edgesift_tools.teachers.transfer import public_name

_RESAMPLING: dict[int, Any] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


def from_hub(name: str, options: TeacherOptions, data: Dataset) -> Teacher:
    if options != TeacherOptions(labels=options.labels, multilabel=options.multilabel):
        raise EdgesiftError(
            f"{name} brings its own preprocessing; of the teacher's options, only its labels can be set"
        )
    if data.kind not in _CLASSIFIERS:
        raise EdgesiftError(f"a teacher for {data.kind} data must be an ONNX file")
    classifier = _CLASSIFIERS[data.kind](name, data)
    config = classifier.model.config
    folder = cache_path("teachers", encoders.weights_digest(classifier), classifier.spec, config.to_diff_dict())
    if not folder.exists():
        say("Exporting the cloud model to ONNX")
        examples = KINDS[data.kind].first_windows(classifier.spec, data.at_most(3)).take(range(min(3, len(data))))
        with staged(folder, shared=True) as draft:
            classifier.save_companions(draft)
            export_module(classifier, classifier.arguments(examples), draft / MODEL_ONNX, classifier.free_axes)
    spec = CloudSpec(
        input=classifier.spec,
        feed=classifier.feed,
        labels=read_labels(options.labels) or distinct([config.id2label[at] for at in range(config.num_labels)]),
        multilabel=options.multilabel or config.problem_type == "multi_label_classification",
    )
    return Teacher(folder, spec, public_name(name))


class _Classifier(encoders.Encoder):
    prepare: Callable[[Tensor], Tensor]

    def __init__(self, loader: Any, name: str) -> None:
        super().__init__()
        with downloading(name):
            self.model, loading = loader.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
        if loading["missing_keys"]:
            raise EdgesiftError(f"{name} is not a trained classifier; to train a head on it, pass it as --encoder")

    def forward(self, windows: Tensor) -> Tensor:
        logits: Tensor = self.model(self.prepare(windows)).logits
        return logits


class _PictureClassifier(_Classifier):
    def __init__(self, name: str, _: Dataset) -> None:
        super().__init__(transformers.AutoModelForImageClassification, name)
        settings = encoders.processor_settings(name)
        (width, height), size = encoders.picture_size(settings), settings["size"]
        edge = size if isinstance(size, int) else size.get("shortest_edge")
        crop = None
        if settings.get("do_center_crop"):
            crop = min(1, min(width, height) / (edge or min(size["width"], size["height"])))
        elif settings.get("crop_pct") and edge and edge < 384:  # ConvNeXt's rule, which ResNet shares
            crop = settings["crop_pct"]
        self.spec = ImageInput(width, height, crop, _RESAMPLING.get(settings.get("resample", 2), "bilinear"))
        self.prepare = encoders.Normalised(settings)


class _SoundClassifier(_Classifier):
    def __init__(self, name: str, data: Dataset) -> None:
        super().__init__(transformers.AutoModelForAudioClassification, name)
        with downloading(name):
            extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
        front = _FRONT_ENDS.get(type(extractor).__name__)
        if front is None:
            raise EdgesiftError(f"{name} needs {type(extractor).__name__}; supported are {', '.join(_FRONT_ENDS)}")
        self.spec = window_for(data, extractor.sampling_rate)
        self.prepare = front(extractor)


class _TextClassifier(_Classifier, encoders.Tokenizing):
    def __init__(self, name: str, _: Dataset) -> None:
        super().__init__(transformers.AutoModelForSequenceClassification, name)
        self.use_tokenizer(name, 512)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:  # type: ignore[override]
        logits: Tensor = self.model(input_ids=input_ids, attention_mask=attention_mask).logits
        return logits


class _Standardised(nn.Module):
    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self._active = extractor.do_normalize

    def forward(self, waves: Tensor) -> Tensor:
        return functional.layer_norm(waves, waves.shape[1:], eps=1e-7) if self._active else waves


class _PaddedWhisperFrames(encoders.WhisperFrames):
    def __init__(self, extractor: Any) -> None:
        super().__init__(extractor.feature_size)
        self._samples = extractor.n_samples

    def forward(self, waves: Tensor) -> Tensor:
        return super().forward(functional.pad(waves, (0, self._samples - waves.shape[1])))


class _KaldiFrames(nn.Module):
    """The Audio Spectrogram Transformer's features. All that comes before the power is one linear map."""

    dft: Tensor
    bank: Tensor

    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self._frames = extractor.max_length
        self._mean: float = extractor.mean if extractor.do_normalize else 0
        self._spread: float = 2 * extractor.std if extractor.do_normalize else 1
        centred = torch.eye(400, dtype=torch.float64) - 1 / 400
        emphasised = centred - 0.97 * torch.cat([centred[:, :1], centred[:, :-1]], 1)
        waves = torch.fft.rfft(emphasised * torch.hann_window(400, periodic=False), 512).T
        bank = transformers.audio_utils.mel_filter_bank(
            257, extractor.num_mel_bins, 20, extractor.sampling_rate // 2, extractor.sampling_rate, None, "kaldi", True
        )
        self.register_buffer("dft", torch.cat([waves.real, waves.imag])[:, None].float())
        self.register_buffer("bank", torch.tensor(bank).float().repeat(2, 1))

    def forward(self, waves: Tensor) -> Tensor:
        parts = functional.conv1d(waves[:, None], self.dft, stride=160).transpose(1, 2)
        logs = ((parts * parts) @ self.bank).clamp_min(torch.finfo(torch.float32).eps).log()
        result: Tensor = (functional.pad(logs, (0, 0, 0, self._frames - logs.shape[1])) - self._mean) / self._spread
        return result


_FRONT_ENDS: dict[str, Callable[[Any], nn.Module]] = {
    "Wav2Vec2FeatureExtractor": _Standardised,
    "WhisperFeatureExtractor": _PaddedWhisperFrames,
    "ASTFeatureExtractor": _KaldiFrames,
}
_CLASSIFIERS: dict[str, Callable[[str, Dataset], _Classifier]] = {
    "image": _PictureClassifier,
    "audio": _SoundClassifier,
    "text": _TextClassifier,
}

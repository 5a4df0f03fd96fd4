"""Texts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from edgesift_cloud.feeds import TOKEN_INPUTS
from edgesift_edge.features.text import HashedTextFeaturizer
from edgesift_proto.arrays import Array
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.kinds.text import HashedText, TextInput
from edgesift_proto.limits import KB
from edgesift_proto.manifests import TokenFeed
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.kinds.base import Kind, ModelInput, Preview
from edgesift_tools.options import TeacherOptions
from edgesift_tools.shelf import Shelf
from edgesift_tools.teachers.teacher import Teacher

if TYPE_CHECKING:
    from optuna import Trial

    from edgesift_tools.student.lessons import Lessons, Recipe, Student
    from edgesift_tools.student.training import Trainer

_ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_SPEC = TextInput()
_MOST_INVENTED_WORDS = 400_000
_MOST_TOKENS = 512


class TextKind(Kind):
    default_max_size = 128 * KB
    most_rows = 100_000
    plain_features_name = "hashed words"
    companions = ("tokenizer.json",)

    def content(self, sample: Any) -> bytes:
        return " ".join(_SPEC.decode(sample).casefold().split()).encode()

    def make_teacher(self, train: Dataset, encoder: str | None) -> Teacher:
        from edgesift_tools.teachers.encoders import SentenceEncoder
        from edgesift_tools.teachers.transfer import transfer

        name = encoder or (_ENGLISH_ENCODER if is_english(list(train)) else _MULTILINGUAL_ENCODER)
        return transfer(SentenceEncoder(name), name, self.first_windows(_SPEC, train), train.rows.label.tolist())

    def own_input(self, declared: ModelInput, options: TeacherOptions, data: Dataset) -> tuple[TextInput, TokenFeed]:
        if not set(declared.names) <= set(TOKEN_INPUTS):
            raise EdgesiftError(f"a text teacher's inputs must be among {', '.join(TOKEN_INPUTS)}")
        return _SPEC, TokenFeed(declared.shape[0] or _MOST_TOKENS)

    def module_input(self, options: TeacherOptions, data: Dataset) -> tuple[int, ...]:
        raise EdgesiftError("a text model needs its tokenizer; save both with save_pretrained, and pass that folder")

    def blanks(self, spec: TextInput, count: int, random: np.random.Generator) -> Iterator[Array]:
        return (_window(text) for text in np.resize(["", " ", ".", "?"], count).tolist())

    def inventions(self, windows: Shelf, chances: Array, random: np.random.Generator) -> Iterator[Array]:
        """Texts with words left out, and with a stretch of another text put in."""
        texts = [_pieces(window.item()) for window in windows]
        words = max(1.0, float(np.mean([len(pieces) for pieces in texts])))
        count = min(4 * len(texts), int(_MOST_INVENTED_WORDS / words))
        for pair in random.choice(len(texts), (count, 2), p=chances):
            first, second = (texts[at] for at in pair)
            start, other = random.integers(len(first) + 1), random.integers(len(second) + 1)
            taken, given = (random.integers(max(2, len(each) // 2 + 1)) for each in (first, second))
            mixed = [*first[:start], *second[other : other + given], *first[start + taken :]]
            yield _window("".join(piece for piece in mixed if random.random() > 0.1).strip())

    def recipe(self, lessons: Lessons, max_size: int) -> Recipe:
        from edgesift_tools.student import texts

        return texts.default_recipe(lessons, max_size)

    def vary(self, recipe: Recipe, trial: Trial) -> dict[str, int]:
        return {
            "embedding": trial.suggest_int("embedding", 4, 32, step=4),
            "shortest": trial.suggest_int("shortest", 3, 5),
            "longest": trial.suggest_int("longest", 5, 8),
            "word_weight": trial.suggest_int("word_weight", 0, 4),
        }

    def train(self, lessons: Lessons, recipe: Recipe, trainer: Trainer) -> Student:
        from edgesift_tools.student import texts

        return texts.train(lessons, recipe, trainer)

    def plain_features(self, spec: TextInput, window: Any) -> Array:
        return HashedTextFeaturizer(spec, HashedText(1024, (), 1))(str(window))[0].reshape(-1)

    def preview(self, spec: TextInput, sample: Any) -> Preview:
        return Preview("text", sample[:500])


def is_english(texts: list[str]) -> bool:
    """Whether nine in ten of the texts that are long enough to tell have English function words and letters."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    verdicts = []
    for text in texts[:: 1 + len(texts) // 5000]:
        words, letters = re.findall(r"\w+", text.casefold()), [each for each in text if each.isalpha()]
        if sum(not each.isascii() for each in letters) > len(letters) / 20:
            verdicts.append(False)
        elif len(words) >= 5:
            verdicts.append(sum(word in ENGLISH_STOP_WORDS for word in words) >= len(words) / 8)
    return bool(verdicts) and sum(verdicts) >= 0.9 * len(verdicts)


def _window(text: str) -> Array:
    return np.array(text, object)


def _pieces(text: str) -> list[str]:
    """Words, each with a space after it, or single characters in scripts that use no spaces."""
    return re.findall("[\u0e00-\u0eff\u2e80-\ua4cf]\\s*|[^\\s\u0e00-\u0eff\u2e80-\ua4cf]+\\s*", text + " ")

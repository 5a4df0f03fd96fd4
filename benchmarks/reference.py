"""The standard recipe that edgesift is measured against: a usual tiny network, yes-or-no labels, light augmentation.

It stays in float, so quantization costs it nothing.
"""

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from torch import nn

from edgesift_edge.features.audio import LogMelFeaturizer
from edgesift_proto.kinds.audio import AudioInput, LogMel
from edgesift_tools import metrics
from edgesift_tools.data.sources import read_data
from edgesift_tools.student.layers import Conv

EPOCHS, BATCH = 30, 64


def leak(source, targets, seed):
    data = read_data(source)
    data = data.with_columns(target=data.rows.label.isin(targets))
    torch.manual_seed(seed)
    scores = RECIPES[data.kind](data.part("train"), data.part("test"), seed)
    return metrics.leak(scores, data.part("test").rows.target.to_numpy())


def ds_cnn(train, test, seed):
    """Four separable blocks of 64 channels on 49 by 40 log-mel frames, with time shifts and noise."""
    spec = AudioInput(16_000, 16_000)
    mel = LogMelFeaturizer(spec, LogMel(480, 320, 40, 20, 7600, 5))

    def load(data):
        return torch.tensor(np.stack([mel.power(spec.windows(spec.decode(path))[0]) for path in data]))

    def plain(power):
        return (power + 1e-6).log().add(6).div(4).unsqueeze(1)

    def altered(power):
        shifted = torch.arange(49).add(torch.randint(-5, 6, (BATCH, 1))).clamp(0, 48)
        power = power[torch.arange(BATCH)[:, None], shifted]
        loudness = torch.rand(BATCH, 1, 1).square() / 20
        return plain(power + loudness * torch.rand(power.shape) * power.mean(1, keepdim=True).roll(1, 0))

    stem = Conv(1, 64, (10, 4), (2, 4))
    stem.padding = (4, 1)
    return fit(separable(stem, [64] * 4, strided=()), load(train), train, altered, plain(load(test)))


def mobilenet_v1(train, test, seed):
    """A quarter of the width, on 96 by 96 pixels, from random weights, with crops and flips."""

    def load(data):
        pictures = [ImageOps.fit(Image.open(path).convert("RGB"), (112, 112)) for path in data]
        return torch.tensor(np.stack(pictures)).movedim(3, 1)

    def crop(pixels, top=8, left=8):
        return pixels.narrow(2, top, 96).narrow(3, left, 96) / 127.5 - 1

    def altered(pixels):
        pixels = crop(pixels, *torch.randint(17, (2,)).tolist())
        mirrored = torch.rand(BATCH) < 0.5
        pixels[mirrored] = pixels[mirrored].flip(3)
        return pixels

    network = separable(Conv(3, 8, 3, 2), [16, 32, 32, 64, 64, *[128] * 6, 256, 256], strided=(1, 3, 5, 11))
    return fit(network, load(train), train, altered, crop(load(test)))


def separable(stem, widths, strided):
    network = nn.Sequential(stem)
    for at, (before, after) in enumerate(zip([stem.width, *widths], widths, strict=False)):
        network.extend([Conv(before, before, 3, 1 + (at in strided), depthwise=True), Conv(before, after)])
    return network.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(widths[-1], 1)])


def fit(network, inputs, train, altered, test_inputs):
    wanted = torch.tensor(train.rows.target.to_numpy(np.float32))[:, None]
    batches = torch.randint(len(inputs), (EPOCHS * len(inputs) // BATCH, BATCH))
    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=1e-4)
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=len(batches))
    for batch in batches:
        network.zero_grad()
        nn.BCEWithLogitsLoss()(network(altered(inputs[batch])), wanted[batch]).backward()
        optimizer.step()
        cycle.step()
    with torch.no_grad():
        return network.eval()(test_inputs).flatten().numpy()


def linear_words(train, test, seed):
    """Logistic regression on 65,536 hashed words and pairs of words."""
    words = HashingVectorizer(n_features=1 << 16, ngram_range=(1, 2))
    model = LogisticRegression(C=30, max_iter=1000).fit(words.transform(train), train.rows.target)
    return model.decision_function(words.transform(test))


def perceptron(train, test, seed):
    """Layers of 64 and 32 on standardised numbers, with gaps filled by the median, and one-hot categories."""
    fitted = pd.get_dummies(pd.DataFrame(list(train)), dtype=bool)
    numbers = fitted.select_dtypes("number")
    filled = numbers.fillna(numbers.median())

    def inputs(data):
        table = pd.get_dummies(pd.DataFrame(list(data))).reindex(columns=fitted.columns, fill_value=False)
        table[numbers.columns] = (table[numbers.columns].fillna(numbers.median()) - filled.mean()) / filled.std()
        return table.to_numpy(float)

    model = MLPClassifier((64, 32), early_stopping=True, n_iter_no_change=20, random_state=seed)
    return model.fit(inputs(train), train.rows.target).predict_proba(inputs(test))[:, 1]


RECIPES = {"audio": ds_cnn, "image": mobilenet_v1, "text": linear_words, "table": perceptron}

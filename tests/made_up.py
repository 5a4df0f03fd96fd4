"""Small data sets and tiny random encoders, so that tests build real bundles in seconds."""

import json

import numpy as np
import pandas as pd
import soundfile
import tokenizers
import torch
import transformers
from PIL import Image, ImageDraw

RATE = 16_000
SOUNDS = {"rise": (400, 2400), "fall": (2400, 400), "low": (300, 300), "high": (2600, 2600)}
SHAPES = ("zebra", "ant", "10", "2")


def sound(name, seed=0, rate=RATE):
    """Half a second: a tone that glides as its name says, over a few faint steady tones."""
    random = np.random.default_rng(seed)
    start, end = np.array(SOUNDS[name]) * random.uniform(0.85, 1.15)
    time = np.arange(rate // 2) / rate
    envelope = np.exp(-(((time - random.uniform(0.22, 0.28)) / 0.13) ** 4)) * random.uniform(0.1, 0.5)
    hum = sum(0.002 * np.sin(2 * np.pi * hz * time) for hz in random.uniform(50, 3800, 60))
    return (envelope * np.sin(2 * np.pi * (start * time + (end - start) * time**2)) + hum).astype(np.float32)


def recording(words, seconds, rate=RATE):
    """Faint noise, with each of the `(second, name)` sounds laid over it."""
    samples = np.random.default_rng(0).normal(0, 0.003, round(seconds * rate)).astype(np.float32)
    for seed, (second, name) in enumerate(words):
        stretch = samples[round(second * rate) :][: rate // 2]
        stretch += sound(name, seed, rate)[: len(stretch)]
    return samples


def picture(name, seed=0, size=(48, 32)):
    """A bar whose place and colour tell the class, so that swapped axes or channels change the answer."""
    random = np.random.default_rng(seed)
    width, height = size
    boxes = {
        "zebra": (0.1, 0.1, 0.9, 0.4),
        "ant": (0.1, 0.1, 0.3, 0.9),
        "10": (0.1, 0.6, 0.9, 0.9),
        "2": (0.7, 0.1, 0.9, 0.9),
    }
    colours = {"zebra": (220, 40, 40), "ant": (40, 220, 40), "10": (40, 40, 220), "2": (200, 200, 40)}
    image = Image.fromarray(random.integers(90, 130, (height, width, 3), np.uint8))
    box = (np.array(boxes[name]) + random.uniform(-0.08, 0.08, 4)) * (width, height, width, height)
    ImageDraw.Draw(image).rectangle(box.tolist(), tuple(np.array(colours[name]) + random.integers(-30, 30, 3)))
    return image


def write_sounds(folder, each=120, first_seed=0):
    for number, name in enumerate(SOUNDS):
        (folder / name).mkdir(parents=True)
        for index in range(each):
            soundfile.write(folder / name / f"{index}.wav", sound(name, first_seed + 1000 * number + index), RATE)
    return folder


def write_pictures(folder, each=120, first_seed=0):
    for number, name in enumerate(SHAPES):
        (folder / name).mkdir(parents=True)
        for index in range(each):
            picture(name, first_seed + 1000 * number + index).save(folder / name / f"{index}.png")
    return folder


def whisper_config(**settings):
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 8}
    return transformers.WhisperConfig(
        encoder_attention_heads=2, decoder_attention_heads=2, init_std=0.2, **sizes, **settings
    )


def write_whisper(folder):
    torch.manual_seed(0)
    transformers.WhisperModel(whisper_config()).save_pretrained(folder)
    return str(folder)


def write_resnet(folder, architecture="ResNetModel", processor=None, **settings):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[32], depths=[1], layer_type="basic", **settings)
    getattr(transformers, architecture)(config).save_pretrained(folder)
    usual = {"size": {"height": 16, "width": 24}, "image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
    (folder / "preprocessor_config.json").write_text(json.dumps(usual | (processor or {})))
    return str(folder)


TOPICS = {
    "bank": ["balance", "transfer", "account", "银行", "счёт", "loan"],
    "food": ["pizza", "recipe", "dinner", "晚饭", "ужин", "soup"],
    "trip": ["flight", "hotel", "visa", "机票", "отель", "train"],
}
FILLERS = ["please", "my", "the", "what", "is", "a", "for", "today", "tell", "me", "about", "now"]


def message(topic, seed=0):
    random = np.random.default_rng(seed)
    return " ".join(random.permutation([*random.choice(TOPICS[topic], 3), *random.choice(FILLERS, 3)]))


def write_messages(path, each=200):
    rows = [(message(topic, 1000 * at + seed), topic) for at, topic in enumerate(TOPICS) for seed in range(each)]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(path, index=False)
    return path


def write_bert(folder, architecture="BertModel", **settings):
    words = ["[PAD]", "[UNK]", *FILLERS, *(word for words in TOPICS.values() for word in words)]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("[UNK] $A", special_tokens=[("[UNK]", 1)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    getattr(transformers, architecture)(
        transformers.BertConfig(vocab_size=len(words), **sizes, **settings)
    ).save_pretrained(folder)
    return str(folder)


def readings(count=1500, seed=0):
    """A fault is a hot pump, or any machine with no flow reading."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "Heat": random.normal(50, 20, count).round(1),
            "flow": np.where(random.random(count) < 0.08, np.nan, random.lognormal(7, 1, count).round(2)),
            "machine": random.choice(["pump", "fan", "secret lathe"], count),
            "noise": random.random(count).round(3),
        }
    )
    fault = ((table.Heat > 55) & (table.machine == "pump")) | table.flow.isna()
    return table.assign(label=np.where(fault, "fault", "fine"))

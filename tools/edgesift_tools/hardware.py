"""Where torch runs, and in what precision."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_fast_halves() -> bool:
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fast_math() -> AbstractContextManager[object]:
    """bfloat16 where the hardware has it, which about doubles the speed of large layers."""
    return torch.autocast(device().type, torch.bfloat16, enabled=has_fast_halves())


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable torch, with the caller's random state put back afterwards."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    with torch.random.fork_rng(), torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True):
        torch.manual_seed(seed)
        yield

"""Pretrained models, by their Hugging Face name or from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager

from edgesift_proto.errors import EdgesiftError


@contextmanager
def downloading(name: str) -> Iterator[None]:
    """Turns the hub's and transformers' many errors into one line."""
    try:
        yield
    except EdgesiftError:
        raise
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise EdgesiftError(f"cannot load the model {name}: {cause}") from error

"""Which samples went into a bundle, so that later measurements can leave them out. Only hashes are kept."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgesift_proto.arrays import Array
from edgesift_proto.errors import BundleError

_FILE = "seen.json"


@dataclass(frozen=True)
class Seen:
    """Digests of the samples that models were fitted to or that leak from those, and of those that set a threshold."""

    fitted: Array
    certifying: Array

    def save(self, bundle: Path) -> None:
        packed = {
            name: base64.b64encode(np.unique(each).astype("<i8").tobytes()).decode()
            for name, each in vars(self).items()
        }
        (bundle / _FILE).write_text(json.dumps(packed) + "\n")

    @classmethod
    def load(cls, bundle: Path) -> "Seen | None":
        """None for a `device/` folder that stands alone."""
        if not (bundle / _FILE).exists():
            return None
        try:
            packed = json.loads((bundle / _FILE).read_bytes())
            return cls(*(np.frombuffer(base64.b64decode(packed[name]), "<i8") for name in ("fitted", "certifying")))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BundleError(f"{bundle / _FILE} is damaged: {error}") from error

"""The sizes past which input is refused. `docs/limits.md` lists them for users."""

KB = 1024
MB = 1024 * KB

MESSAGE_BYTES = 16 * MB
SAMPLES_PER_MESSAGE = 1024
KEY_CHARACTERS = 4096

PIXELS = 128_000_000
CLIP_SECONDS = 4 * 3600
SAMPLE_RATES = range(1_000, 768_001)
CHANNELS = 64
TEXT_CHARACTERS = 100_000
CELL_CHARACTERS = 10_000

# The server takes less than a device does, because it takes it from anyone.
SENT_PIXELS = 52_000_000
SENT_CLIP_SECONDS = 120

"""The sizes past which input is refused. `docs/limits.md` lists them for users."""

KB = 1024
MB = 1024 * KB

MESSAGE_BYTES = 16 * MB
SAMPLES_PER_MESSAGE = 1024
KEY_CHARACTERS = 4096
LEAST_AUDIT_RATE = 1e-6

PIXELS = 128_000_000
CLIP_SECONDS = 4 * 3600
SAMPLE_RATES = range(1_000, 768_001)
CHANNELS = 64
TEXT_CHARACTERS = 100_000
CELL_CHARACTERS = 10_000

# The server takes less than a device does, because it takes it from anyone.
SENT_PIXELS = 52_000_000
SENT_CLIP_SECONDS = 120
MESSAGE_FIELDS = 200_000
JSON_MARKS = 500_000

# For each device that a token or a certificate names. One that has been quiet may send a burst's worth at once.
SAMPLES_PER_SECOND = 1000
BURST_SECONDS = 10

# For each model in each worker, what may be waiting or running.
QUEUE_SECONDS = 2
QUEUE_BYTES = 64 * MB
QUEUE_REQUESTS = 2048
# A device that holds this share of a queue waits, so that the rest is there for the others.
DEVICE_SHARE = 0.5
# For each worker and for each connection, idle streams included.
OPEN_CALLS = 20_000
CALLS_PER_CONNECTION = 256

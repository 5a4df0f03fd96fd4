"""The event store's tables. Times are the server's, in seconds since 1970, because devices' clocks are often wrong."""

from sqlalchemy import BigInteger, Column, Double, Index, LargeBinary, MetaData, SmallInteger, Table, Text

from edgesift_proto.manifests import SCORE_BINS

FORMAT = 1
metadata = MetaData()
BINS = [f"bin_{number}" for number in range(SCORE_BINS)]
MONITORED = ("model", "filter", "device", "audit_rate", "audit", "target")

formats = Table("edgesift_format", metadata, Column("format", SmallInteger, primary_key=True, autoincrement=False))

events = Table(
    "edgesift_events",
    metadata,
    Column("id", Text, primary_key=True),
    Column("received", Double, nullable=False),
    Column("model", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("device", Text, nullable=False),
    # Empty for a sample that came through no filter.
    Column("filter", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("score", Double),
    Column("audit", SmallInteger, nullable=False),
    Column("audit_rate", Double, nullable=False),
    # Both null for a sample that could not be answered.
    Column("label", Text),
    Column("confidence", Double),
    Column("target", SmallInteger, nullable=False),
    # For a table's row: JSON from each column's name to whether its cell was empty.
    Column("empty", Text),
    # The monitor reads this one alone, and need not sort it.
    Index("edgesift_events_by_filter", *MONITORED, "received"),
    Index("edgesift_events_by_time", "received"),
)

samples = Table(
    "edgesift_samples",
    metadata,
    Column("id", Text, primary_key=True),
    # A serialized `Sample`, with its content alone.
    Column("content", LargeBinary, nullable=False),
)

tallies = Table(
    "edgesift_tallies",
    metadata,
    Column("device", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("received", Double, nullable=False, index=True),
    Column("model", Text, nullable=False),
    Column("filter", Text, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in ("forwarded", "rejected", *BINS)),
)

devices = Table(
    "edgesift_devices",
    metadata,
    Column("model", Text, primary_key=True),
    Column("device", Text, primary_key=True),
    Column("received", Double, nullable=False),
    Column("filter", Text, nullable=False),
    Column("stale", SmallInteger, nullable=False),
)

filters = Table(
    "edgesift_filters",
    metadata,
    Column("model", Text, primary_key=True),
    Column("filter", Text, primary_key=True),
    Column("received", Double, nullable=False),
    # A serialized `Promise`.
    Column("promise", LargeBinary, nullable=False),
)

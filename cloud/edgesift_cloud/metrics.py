"""What a server counts, for Prometheus. No label comes from a request, so their number is bounded."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.calls = Counter("edgesift_calls", "Calls that ended.", ["method", "code"], registry=registry)
        self.samples = Counter(
            "edgesift_samples", "Samples, answered or failed.", ["model", "version", "outcome"], registry=registry
        )
        self.stale = Counter(
            "edgesift_stale_requests", "Requests from filters of another cloud model.", ["model"], registry=registry
        )
        self.latency = Histogram(
            "edgesift_request_seconds", "From admission to answer.", ["model"], buckets=_SECONDS, registry=registry
        )
        self.batches = Histogram(
            "edgesift_batch_samples",
            "Samples that ran together.",
            ["model"],
            buckets=[4**power for power in range(6)],
            registry=registry,
        )
        self.queue = Gauge("edgesift_queue_seconds", "Work that waits or runs.", ["model"], registry=registry)
        self.current = Gauge(
            "edgesift_model_current",
            "1 for the current version, 0 for others.",
            ["model", "version"],
            registry=registry,
        )

"""What runs on the device: features, runtimes, the filter, streams and the outbox."""

"""What runs on the device: features, runtimes, the filter and the outbox."""

"""What a server does for a fleet: it records what devices send, and hands out the filters of a registry."""

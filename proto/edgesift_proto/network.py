"""The gRPC settings of both ends, side by side because they must agree."""

import ipaddress

from edgesift_proto.limits import CALLS_PER_CONNECTION, KB, MESSAGE_BYTES

_PING_MS = 30_000
_SIZES = [("grpc.max_send_message_length", MESSAGE_BYTES), ("grpc.max_receive_message_length", MESSAGE_BYTES)]

CLIENT_OPTIONS = [
    *_SIZES,
    ("grpc.keepalive_time_ms", _PING_MS),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),  # or a long call would stop watching its link after two
    # gRPC's own back-off grows to two minutes, which would delay delivery long after an outage.
    ("grpc.initial_reconnect_backoff_ms", 250),
    ("grpc.max_reconnect_backoff_ms", 2_000),
    ("grpc.use_local_subchannel_pool", 1),
]

SERVER_OPTIONS = [
    *_SIZES,
    ("grpc.max_concurrent_streams", CALLS_PER_CONNECTION),
    # A call that has not been admitted can send no more than this.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 64 * KB),
    # Devices then connect again, so replicas that were added get their share. Open calls are not cut.
    ("grpc.max_connection_age_ms", 30 * 60_000),
    # Frees the connections of devices that lost power.
    ("grpc.keepalive_time_ms", 10 * _PING_MS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", _PING_MS // 2),
]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"

"""The service that runs bundles' cloud models."""

from edgesift_cloud.calls import Call, CallError
from edgesift_cloud.extension import Extension
from edgesift_cloud.server import Server
from edgesift_cloud.tokens import add_tokens, list_devices, revoke_tokens
from edgesift_cloud.workers import serve

__all__ = ["Call", "CallError", "Extension", "Server", "add_tokens", "list_devices", "revoke_tokens", "serve"]

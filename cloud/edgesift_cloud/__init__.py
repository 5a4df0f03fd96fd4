"""The gRPC service that runs a bundle's cloud model."""

from edgesift_cloud.server import Server

__all__ = ["Server"]

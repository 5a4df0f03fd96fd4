"""Small fleets of real devices, and bundles to tell apart."""

import shutil
from contextlib import contextmanager

from msgspec.structs import replace

import made_up
from edgesift import Cascade
from edgesift_cloud import Server
from edgesift_cloud.fleet.distributor import Distributor
from edgesift_cloud.fleet.recorder import Recorder
from edgesift_proto.bundle import read_manifest, write_manifests
from edgesift_proto.manifests import CloudManifest, DeviceManifest

FAULT = {"Heat": 90, "flow": 1000.0, "machine": "pump", "noise": 0.5}
FINE = FAULT | {"Heat": 20, "machine": "fan"}


def variant(bundle, folder, **changes):
    """A copy with another device manifest, and so another id, which is returned."""
    shutil.copytree(bundle, folder, ignore=shutil.ignore_patterns("mobile"))
    device, cloud = (read_manifest(folder, half)[1] for half in (DeviceManifest, CloudManifest))
    return write_manifests(folder, replace(device, **changes), cloud).id


def rows(count, seed):
    return made_up.readings(count, seed).drop(columns="label").to_dict("records")


@contextmanager
def serving(bundle=(), *, store=None, registry=None, port=0, **options):
    extensions = [Distributor(registry, poll_seconds=0.02)] if registry else []
    with Server(bundle, port=port, extensions=extensions + ([Recorder(store, **options)] if store else [])) as server:
        yield server


def drive(bundle, address, folder, name, samples, **options):
    """One device sifts the samples, and stops once the server has them all, and its last tally."""
    with Cascade(bundle, address, outbox=folder / name, device=name, **options) as cascade:
        results = [cascade.submit(each) for each in samples]
        assert cascade.flush(60)
        assert cascade.classify(FAULT | {"Heat": 200, "flow": None}, timeout=60).status in ("answered", "filtered")
        return results, cascade.stats()

"""Changing what a registry offers. Servers follow within seconds, and devices with their next call."""

from msgspec.structs import replace

from edgesift_cloud.fleet.registry import Registry, Release, open_registry
from edgesift_cloud.version import Version
from edgesift_proto.bundle import PathLike, read_manifest, verify
from edgesift_proto.errors import BundleError, RegistryError, listing
from edgesift_proto.manifests import DeviceManifest

_MOST_EARLIER = 50


def publish(bundle: PathLike, registry: PathLike, *, rollout: float = 100) -> Release:
    """Offers the bundle to `rollout` percent of the devices. Publishing it again changes that share."""
    if not 0 <= rollout <= 100:
        raise RegistryError(f"a rollout is from 0 to 100 percent, not {rollout:g}")
    folder, manifest = read_manifest(bundle, DeviceManifest)
    verify(folder, manifest)
    if Version(bundle, threads=1).manifest.id != manifest.id:
        raise BundleError(f"the two halves of {bundle} are from different builds")
    opened = open_registry(registry)
    releases = opened.releases()
    before = releases.get(manifest.name)
    if rollout == 100:
        release = _with_current(before, manifest.id)
    elif before is None:
        others = f" (it has {listing(map(repr, releases))}; a bundle is named after its folder)" if releases else ""
        raise RegistryError(f"the registry has no {manifest.name!r} for the other devices{others}; publish one to all")
    elif before.current == manifest.id:
        raise RegistryError(f"{manifest.id} is already offered to all devices; `edgesift rollback` takes that back")
    else:
        release = replace(before, candidate=manifest.id, percent=rollout)
    opened.put(folder.parent, manifest.name, manifest.id)
    opened.set_release(manifest.name, release)
    return release


def promote(registry: PathLike, name: str | None = None) -> Release:
    opened, name, before = _found(registry, name)
    if before.candidate is None:
        raise RegistryError(f"{name!r} has no rollout to promote; `edgesift publish BUNDLE --rollout 10` starts one")
    opened.set_release(name, release := _with_current(before, before.candidate))
    return release


def rollback(registry: PathLike, name: str | None = None) -> Release:
    """Withdraws the candidate or, where there is none, the current bundle."""
    opened, name, before = _found(registry, name)
    if before.candidate:
        release = replace(before, candidate=None, percent=0)
    elif before.earlier:
        release = Release(current=before.earlier[-1], earlier=before.earlier[:-1])
    else:
        raise RegistryError(f"{name!r} has no rollout, and no release before {before.current}")
    opened.set_release(name, release)
    return release


def _with_current(before: Release | None, bundle_id: str) -> Release:
    earlier = (*before.earlier, before.current) if before else ()
    return Release(current=bundle_id, earlier=tuple(each for each in earlier if each != bundle_id)[-_MOST_EARLIER:])


def _found(registry: PathLike, name: str | None) -> tuple[Registry, str, Release]:
    opened = open_registry(registry)
    releases = opened.releases()
    if name is None and len(releases) == 1:
        (name,) = releases
    if name not in releases:
        wanted = f", not {name!r}" if name else "; name one" if releases else ""
        raise RegistryError(f"the registry has {listing(map(repr, releases)) or 'no model'}{wanted}")
    return opened, name, releases[name]

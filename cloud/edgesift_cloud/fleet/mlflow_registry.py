"""MLflow's model registry as a registry: a model version for each bundle, and the release in a tag of the model."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from edgesift_cloud.fleet.registry import HALVES, Registry, Release
from edgesift_proto.errors import RegistryError

_RELEASE_TAG, _ID_TAG, _EXPERIMENT = "edgesift_release", "edgesift_id", "edgesift"
_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # Its own retries take minutes, and a server asks again within seconds.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
}


class MlflowRegistry(Registry):
    def __init__(self, uri: str) -> None:
        for name, value in _SETTINGS.items():
            os.environ.setdefault(name, value)
        try:
            import mlflow
        except ImportError as error:
            raise RegistryError("a registry given by URI is MLflow's; install the extra: edgesift[mlflow]") from error
        with _translated():
            self._client: Any = mlflow.MlflowClient(uri, uri)
        self._downloads = tempfile.TemporaryDirectory(prefix="edgesift-")

    def releases(self) -> dict[str, Release]:
        with _translated():
            models = _all(self._client.search_registered_models, f"tags.{_RELEASE_TAG} LIKE '%'")
            return {model.name: msgspec.json.decode(model.tags[_RELEASE_TAG], type=Release) for model in models}

    def set_release(self, name: str, release: Release) -> None:
        with _translated():
            self._client.set_registered_model_tag(name, _RELEASE_TAG, msgspec.json.encode(release).decode())

    def put(self, bundle: Path, name: str, bundle_id: str) -> None:
        with _translated():
            client = self._client
            if self._run_of(name, bundle_id):
                return
            if name not in (model.name for model in _all(client.search_registered_models, None)):
                client.create_registered_model(name)
            found = client.get_experiment_by_name(_EXPERIMENT)
            experiment = found.experiment_id if found else client.create_experiment(_EXPERIMENT)
            run = client.create_run(experiment, run_name=f"{name} {bundle_id}").info
            for half in HALVES:
                client.log_artifacts(run.run_id, str(bundle / half), f"bundle/{half}")
            client.set_terminated(run.run_id)
            client.create_model_version(name, f"{run.artifact_uri}/bundle", run.run_id, {_ID_TAG: bundle_id})

    def get(self, name: str, bundle_id: str) -> Path:
        with _translated():
            if not (run_id := self._run_of(name, bundle_id)):
                raise RegistryError(f"MLflow has no version of {name!r} with the id {bundle_id}")
            return Path(self._client.download_artifacts(run_id, "bundle", tempfile.mkdtemp(dir=self._downloads.name)))

    def _run_of(self, name: str, bundle_id: str) -> str | None:
        if not bundle_id.isalnum():
            raise RegistryError(f"{bundle_id!r} is not a bundle's id")
        versions = _all(self._client.search_model_versions, f"tags.{_ID_TAG} = '{bundle_id}'")
        return next((str(version.run_id) for version in versions if version.name == name), None)


def _all(search: Any, condition: str | None) -> list[Any]:
    found = list(page := search(condition))
    while page.token:
        found += (page := search(condition, page_token=page.token))
    return found


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except RegistryError:
        raise
    except Exception as error:  # its stores and artifact clients each raise their own
        raise RegistryError(f"cannot use MLflow's registry: {error}") from error

"""Registered models, their versions, and the ``champion`` alias."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from wildtally.arguments import public
from wildtally.errors import WildtallyError
from wildtally.models.bundle import CARD, Bundle
from wildtally.results import Record
from wildtally.storage.leases import Confirm
from wildtally.tracking.client import connect, is_missing, retry_mlflow
from wildtally.tracking.lease import champion_lease

CHAMPION = "champion"
DIGEST_TAG, FIT_TAG, _REASON, _ROLLED_BACK, _REPLACED = (
    f"wildtally.{name}" for name in ("digest", "fit", "reason", "rolled_back", "replaced")
)


@dataclass(frozen=True)
class Version(Record):
    name: str
    version: int
    champion: bool
    rolled_back: bool
    created: str
    run_id: str
    reason: str
    """Why it was promoted, or why not."""

    @property
    def uri(self) -> str:
        return model_uri(self.name, self.version)

    def as_dict(self) -> dict[str, Any]:
        return {**asdict(self), "uri": self.uri}


def model_uri(name: str, version: int) -> str:
    return f"models:/{name}/{version}"


@public
def list_models(name: str | None = None) -> list[Version]:
    """List the registered models.

    Args:
        name: Only the versions of this one.

    Returns:
        The versions of each, newest first.

    Example:
        for version in wildtally.list_models("elephant-seals"):
            print(version["uri"], version["champion"], version["reason"])
    """
    with connect() as client:
        found = [v for v in every_version(client) if name in (None, v.name)]
        if name and not found:
            raise WildtallyError(_unknown(client, name))
        champions = {model: _champion(client, model) for model in {v.name for v in found}}
        versions = [_describe(version, champions[version.name]) for version in found]
    return sorted(versions, key=lambda version: (version.name, -version.version))


@public
def promote(name: str, version: int) -> Version:
    """Make a version the champion, whatever the gate said of it.

    Args:
        name: The registered model, which is named after its study.
        version: Its number.

    Returns:
        That version.

    Example:
        assert wildtally.promote("elephant-seals", 2)["champion"]
    """
    list_models(name)  # An unknown name is answered here, since the lease is on the model.
    with champion_lease(name) as confirm:
        return set_champion(name, version, reason="Promoted by hand.", confirm=confirm)


@public
def rollback(name: str) -> Version:
    """Go back to the champion before this one.

    Args:
        name: The registered model, which is named after its study.

    Returns:
        The version that is the champion again.

    Example:
        wildtally.promote("elephant-seals", 2)
        assert wildtally.rollback("elephant-seals")["version"] == 1
    """
    list_models(name)
    with champion_lease(name) as confirm, connect() as client:
        if not (current := _champion(client, name)):
            raise WildtallyError(_unknown(client, name))
        if not (earlier := json.loads(current.tags.get(_REPLACED, "[]"))):
            raise WildtallyError(
                f"version {current.version} is the first champion of {name}: "
                "there is none to go back to"
            )
        restored = client.get_model_version(name, earlier[-1])
        confirm()
        # Marked first: a version that lost the alias but not its standing could come back.
        client.set_model_version_tag(name, current.version, _ROLLED_BACK, "true")
        client.set_model_version_tag(name, restored.version, _REPLACED, json.dumps(earlier[:-1]))
        client.set_registered_model_alias(name, CHAMPION, restored.version)
        return _describe(restored, restored)


def set_champion(name: str, version: int, *, reason: str, confirm: Confirm) -> Version:
    """Move the alias. The caller holds the model's lease, and `confirm` raises if it is lost."""
    with connect() as client:
        if version not in [known.version for known in list_models(name)]:
            raise WildtallyError(f"{name} has no version {version}: see `wildtally models list`")
        current = _champion(client, name)
        tags = {_REASON: reason, _ROLLED_BACK: "false"}
        if current and int(current.version) != version:
            line = [*json.loads(current.tags.get(_REPLACED, "[]")), str(current.version)]
            tags[_REPLACED] = json.dumps([held for held in line if held != str(version)][-200:])
        for key, value in tags.items():
            client.set_model_version_tag(name, str(version), key, value)
        confirm()
        client.set_registered_model_alias(name, CHAMPION, str(version))
        champion = client.get_model_version(name, str(version))
        return _describe(champion, champion)


def record_reason(name: str, version: int, reason: str) -> None:
    with connect() as client:
        client.set_model_version_tag(name, str(version), _REASON, reason)


def was_rolled_back(name: str, bundle: Bundle) -> bool:
    """Also true of a model trained again from the same data, settings and code."""
    marks = {(DIGEST_TAG, bundle.digest()), (FIT_TAG, bundle.provenance().fit_digest)}
    with connect() as client:
        return any(
            version.name == name and version.tags.get(_ROLLED_BACK) == "true"
            for version in every_version(client)
            if marks & set(version.tags.items())
        )


@contextmanager
def fetch(reference: str) -> Iterator[tuple[Bundle, str]]:
    """The bundle that a name, ``name@alias`` or MLflow URI means, and a URI that will not move."""
    with connect() as client, tempfile.TemporaryDirectory() as scratch:
        named = re.fullmatch(r"(?:models:/)?([^:/@]+)@([^/]+)|([^:/@]+)", reference)
        if named:
            name, alias = named[1] or named[3], named[2] or CHAMPION
            if not (version := _by_alias(client, name, alias)):
                raise WildtallyError(_unknown(client, name, alias))
            reference = model_uri(name, int(version.version))
        elif ":" not in reference:
            raise WildtallyError(f"there is no model folder at {reference}")
        folder = Path(retry_mlflow(lambda: download_artifacts(reference, dst_path=scratch)))
        try:
            bundle = Bundle.load(found := next(folder.rglob(CARD), folder / CARD).parent)
        except WildtallyError as error:
            raise WildtallyError(str(error).replace(str(found), reference)) from None
        if numbered := re.fullmatch(r"models:/([^/]+)/(\d+)", reference):
            # For a bundle with no checksums, nothing else vouches for its card.
            registered = client.get_model_version(*numbered.groups()).tags.get(DIGEST_TAG)
            if registered not in (None, bundle.digest()):
                raise WildtallyError(
                    f"the files of {reference} have changed since it was registered: restore "
                    "them from a backup, or promote another version"
                )
        yield bundle, reference


def every_version(client: MlflowClient) -> Iterator[ModelVersion]:
    """Names are compared by us, so that none is ever part of a query."""
    page = client.search_model_versions()
    yield from page
    while page.token:
        page = client.search_model_versions(page_token=page.token)
        yield from page


def _champion(client: MlflowClient, name: str) -> ModelVersion | None:
    return _by_alias(client, name, CHAMPION)


def _by_alias(client: MlflowClient, name: str, alias: str) -> ModelVersion | None:
    try:
        return client.get_model_version_by_alias(name, alias)
    except MlflowException as error:
        if is_missing(error):
            return None
        raise


def _unknown(client: MlflowClient, name: str, alias: str = CHAMPION) -> str:
    names = sorted({version.name for version in every_version(client)})
    if name in names:
        return (
            f"{name} has no {alias}: `wildtally models list` says why, "
            "and `wildtally models promote` chooses one by hand"
        )
    others = f"there are {', '.join(names)}" if names else "none has been trained from this folder"
    return f"there is no registered model called {name!r}; {others}"


def _describe(version: ModelVersion, champion: ModelVersion | None) -> Version:
    created = datetime.fromtimestamp(version.creation_timestamp / 1000, UTC)
    return Version(
        name=version.name,
        version=int(version.version),
        champion=bool(champion and int(champion.version) == int(version.version)),
        rolled_back=version.tags.get(_ROLLED_BACK) == "true",
        created=created.isoformat(timespec="seconds"),
        run_id=version.run_id or "",
        reason=version.tags.get(_REASON, ""),
    )

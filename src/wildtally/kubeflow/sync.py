"""Making Kubeflow agree with a file of the pipelines' defaults and an owner's schedules."""

from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import (
    Field,
    NonNegativeInt,
    PlainSerializer,
    PositiveInt,
    ValidationError,
    model_validator,
)

from wildtally.arguments import public
from wildtally.errors import WildtallyError
from wildtally.kubeflow.client import Api
from wildtally.kubeflow.cluster import Cluster, as_cluster, remote_results, run_parameters
from wildtally.kubeflow.schedules import NAME_PATTERN, Cron, Schedule, apply, delete, ours
from wildtally.kubeflow.versions import PIPELINES, register
from wildtally.results import SyncResult
from wildtally.storage.files import read_text
from wildtally.storage.paths import S3Path, as_path
from wildtally.storage.retry import patient
from wildtally.study.base import Settings
from wildtally.study.loading import MAX_STUDY_BYTES


class _Section(Settings):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, written: Any) -> Any:
        """Helm writes a value that is not set as null."""
        if not isinstance(written, dict):
            return written
        return {key: value for key, value in written.items() if value not in (None, "")}


class _Defaults(_Section):
    image: str | None = None
    secret: str | None = None
    cpus: Annotated[PositiveInt, PlainSerializer(str)] | None = None
    tolerations: list[dict[str, str | int]] | None = None
    node_selector: dict[str, str] | None = None


class _Entry(_Section):
    name: str = Field(pattern=NAME_PATTERN)
    cron: str
    study_uri: str
    overrides: tuple[str, ...] = ()
    output_uri: str = ""
    season: str = ""
    gpus: NonNegativeInt = 0
    enabled: bool = True

    def schedule(self, owner: str) -> Schedule:
        """The study is not read: on a new platform it may not be there yet."""
        try:
            if not isinstance(study := as_path(self.study_uri), S3Path):
                raise WildtallyError(f"a cluster cannot read {study}: put the study on s3://")
            if odd := [text for text in self.overrides if "=" not in text]:
                raise WildtallyError(f"the override {odd[0]!r} should look like training.epochs=3")
            results = remote_results(self.output_uri)
            parameters = run_parameters(
                str(study), self.overrides, results, season=self.season, gpus=self.gpus
            )
            return Schedule(self.name, Cron.parse(self.cron), parameters, owner, self.enabled)
        except WildtallyError as error:
            raise WildtallyError(f"the schedule {self.name!r}: {error}") from None


class _Wanted(_Section):
    owner: str
    service_account: str = ""
    defaults: _Defaults = _Defaults()
    schedules: tuple[_Entry, ...] = ()

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [entry.name for entry in self.schedules]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two schedules are called {twice[0]!r}")
        return self


@public
def sync(file: str | Path, *, cluster: str | Cluster) -> SyncResult:
    """Register the pipelines, and leave a file's owner with just the schedules that it lists.

    Args:
        file: YAML with the `owner`, the pipelines' `defaults` and the `schedules`.
        cluster: Kubeflow's address, or a `Cluster`.

    Returns:
        The version of each pipeline, the schedules, and those that were removed.

    Example:
        from pathlib import Path

        Path("sync.yaml").write_text("owner: ecology")
        print(wildtally.sync("sync.yaml", cluster=url)["pipelines"])
    """
    wanted = _read(Path(file))
    schedules = [entry.schedule(wanted.owner) for entry in wanted.schedules]
    with patient():
        api = Api(as_cluster(cluster))
    defaults = wanted.defaults.model_dump(exclude_none=True)
    whose = {"owner": wanted.owner, "service_account": wanted.service_account}
    versions = {name: register(api, name, defaults, **whose) for name in PIPELINES}
    listed = {schedule.name for schedule in schedules}
    owned = [one for one in ours(api) if one.schedule.owner == wanted.owner]
    unlisted = [one for one in owned if one.schedule.name not in listed]
    # These go first, or a schedule that was renamed would be on twice.
    for one in unlisted:
        delete(api, one)
    return {
        "pipelines": {name: version.name for name, version in versions.items()},
        "schedules": [apply(api, schedule, versions["season"]) for schedule in schedules],
        "removed": sorted({one.schedule.name for one in unlisted}),
    }


def _read(file: Path) -> _Wanted:
    try:
        return _Wanted.model_validate(yaml.safe_load(read_text(file, limit_bytes=MAX_STUDY_BYTES)))
    except yaml.YAMLError as error:
        raise WildtallyError(f"{file} is not valid YAML: {error}") from None
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, fault['loc'])) or 'the file'}: {fault['msg']}"
            for fault in error.errors()[:10]
        )
        raise WildtallyError(f"{file}: {'; '.join(faults)}") from None

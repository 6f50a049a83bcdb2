"""What labelling keeps beside a study, and the lines that it adds to the study itself."""

import io
import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Any

from pydantic import Field
from ruamel.yaml import YAML

from wildtally.datasets.catalog import read_catalog
from wildtally.errors import WildtallyError
from wildtally.labelling.curve import Round
from wildtally.labelling.pool import Survey
from wildtally.progress import note
from wildtally.review.clicks import ClickStore, Item, Point
from wildtally.review.labels import write_labels
from wildtally.storage.files import read_text, write_text
from wildtally.storage.formats import Stored
from wildtally.storage.listing import resolve, seen_from
from wildtally.storage.ownership import Output, publishing, require_replaceable
from wildtally.storage.paths import AnyPath, as_path
from wildtally.study.loading import load_study, read_study
from wildtally.study.settings import Study
from wildtally.study.tasks import DETECTION

POINTS = "points.csv"
# Stands in while the images are read.
_UNMEASURED = "1 px"
_PLAN = "plan.json"
_TABLE = Output("labelling", claims=[POINTS])


class Plan(Stored):
    radius: str
    """It sets the size of the crops, which then stays, whatever the study's becomes."""
    classes: tuple[str, ...] = ()
    splits: dict[str, str] = Field(default_factory=dict)
    """Of the crops that are offered, and of those set aside, in the order of their draw."""
    offered: dict[str, tuple[Point, ...]] = Field(default_factory=dict)
    """With the points that were proposed."""


@dataclass
class LabelFolder:
    study_file: AnyPath
    match_radius: str | None = None
    """For a study that has none."""
    path: AnyPath = field(init=False)

    def __post_init__(self) -> None:
        self.study_file = as_path(resolve(self.study_file.name, self.study_file.parent))
        self.path = self.study_file.parent / f"{self.study_file.stem}-labels"

    def name_of(self, image: str) -> str:
        return seen_from(image, self.study_file.parent)

    def read_plan(self) -> Plan | None:
        file = self.path / _PLAN
        return Plan.read(file, cure="restore it from a copy") if file.is_file() else None

    def write_plan(self, plan: Plan) -> None:
        write_text(self.path / _PLAN, plan.model_dump_json())

    def read_rounds(self) -> list[Round]:
        files = takewhile(lambda file: file.is_file(), map(self._round, count(1)))
        return [Round.read(file, cure="delete the folder that it is in") for file in files]

    def write_round(self, number: int, new: Round) -> None:
        write_text(self._round(number), new.model_dump_json())

    def _round(self, number: int) -> AnyPath:
        return self.path / "rounds" / f"{number}.json"

    def require_replaceable(self) -> None:
        """The table is made anew from the clicks, which would lose what someone has typed in."""
        require_replaceable(self.path, _TABLE)

    def write_labels(self, clicks: ClickStore, splits: Mapping[Item, str]) -> None:
        """The study is completed with the first label, and left as it is until then."""
        if not ((self.path / POINTS).is_file() or "checked" in map(clicks.verdict, splits)):
            return
        with publishing(self.path, _TABLE) as draft:
            write_labels(draft / POINTS, clicks, splits, splits=splits, folder=self.path)
        if lacking := self.lacking():
            _amend(self.study_file, lacking)
            note(f"{self.study_file} now has the labels, with: {', '.join(lacking)}")

    def lacking(self) -> dict[str, Any]:
        """The settings that the study needs before `train` can read these labels."""
        written, ours = read_study(self.study_file), f"{self.path.name}/{POINTS}"
        lacking: dict[str, Any] = {}
        if written.get("task") != DETECTION.name:
            lacking["task"] = DETECTION.name
        entries = written.get("labels") or []
        entries = entries if isinstance(entries, list) else [entries]
        paths = [str(it.get("path") if isinstance(it, dict) else it) for it in entries]
        if not any(self.is_ours(resolve(path, self.study_file.parent)) for path in paths):
            lacking["labels"] = [*entries, ours] if entries else ours
        if not written.get("match_radius"):
            lacking["match_radius"] = self.match_radius
        return lacking

    def is_ours(self, source: str) -> bool:
        return source in (str(self.path / POINTS), str(self.path))

    def study(self) -> Study:
        """As it will be once it is completed."""
        lacking = self.lacking()
        if "task" in lacking:
            _require_no_counts(load_study(self.study_file))
        if "match_radius" in lacking:
            lacking["match_radius"] = self.match_radius or _UNMEASURED
        return load_study(self.study_file, [f"{k}={json.dumps(it)}" for k, it in lacking.items()])

    def survey(self) -> Survey:
        """The study's images, with only the labels that they have from elsewhere."""
        study = self.study()
        others = tuple(source for source in study.labels if not self.is_ours(source.path))
        return Survey.of(study.model_copy(update={"labels": others}))


def _require_no_counts(study: Study) -> None:
    if study.labels or read_catalog(study.images, study.columns)["count"].notna().any():
        raise WildtallyError(
            "`label` marks points for a detector, and this study learns from counts that it has "
            "already: copy it, and give the copy another `name` and `task: detection`"
        )


def _amend(file: AnyPath, settings: Mapping[str, Any]) -> None:
    """The user's comments and order stay."""
    editor, text = YAML(), io.StringIO()
    editor.preserve_quotes, editor.width = True, sys.maxsize
    written = editor.load(read_text(file))
    written.update(settings)
    editor.dump(written, text)
    write_text(file.resolve(), text.getvalue())

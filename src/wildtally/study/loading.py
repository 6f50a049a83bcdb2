"""From a YAML file, its recipe and any overrides to a checked study."""

import difflib
from collections.abc import Mapping, Sequence
from functools import reduce
from importlib.resources import files
from pathlib import Path
from types import UnionType
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from wildtally.arguments import public
from wildtally.errors import WildtallyError
from wildtally.storage.files import read_json, read_text
from wildtally.storage.listing import resolve
from wildtally.storage.paths import AnyPath
from wildtally.study.inputs import StudyLike, locate_model, study_file
from wildtally.study.search import nested
from wildtally.study.settings import LabelSource, Study
from wildtally.study.tasks import TASK_RULES

MAX_STUDY_BYTES = 1 << 20
# Aliases of aliases multiply, so a few lines could stand for gigabytes.
MAX_ALIASES = 30


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the settings to convert, so that a site called 007 stays that."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, regexp) for tag, regexp in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    _aliases = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        self._aliases += self.check_event(yaml.AliasEvent)
        if self._aliases > MAX_ALIASES:
            raise yaml.YAMLError(f"it has more than the limit of {MAX_ALIASES} aliases")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
        return super().construct_mapping(node, deep)


@public
def load_study(study: StudyLike, overrides: Sequence[str] = ()) -> Study:
    """Read a study, lay it over its recipe, and check it.

    Args:
        study: A study's file or folder, a `Study`, or a dict of its settings.
        overrides: Changes to the study, such as "training.epochs=3".

    Returns:
        Every setting, with absolute paths.

    Example:
        study = wildtally.load_study("study.yaml", ["training.epochs=3"])
        assert study.training.epochs == 3
    """
    written = read_study(path := study_file(study), overrides)
    try:
        built = build_study(written)
    except WildtallyError as error:
        # Settings that were given from Python have no file that the user knows.
        where = f"{path}: " if isinstance(study, str | AnyPath) else ""
        raise WildtallyError(f"{where}{error}") from None
    labels = tuple(
        source.model_copy(update={"path": resolve(source.path, path.parent)})
        for source in built.labels
    )
    recounts = resolve(built.refinement.folder or f"{path.stem}-recounts", path.parent)
    parent = built.model.start_from and locate_model(built.model.start_from, path.parent)
    located = {
        "model": built.model.model_copy(update={"start_from": parent}),
        "images": resolve(built.images, path.parent),
        "labels": labels,
        "surveys": built.surveys and resolve(built.surveys, path.parent),
        "refinement": built.refinement.model_copy(update={"folder": recounts}),
    }
    return built.model_copy(update=located)


def read_study(path: str | AnyPath, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """What the user wrote, unchecked and with its paths as they stand."""
    if not (path := study_file(path)).is_file():
        raise WildtallyError(f"there is no study file at {path}")
    written = _parse(read_text(path, limit_bytes=MAX_STUDY_BYTES), str(path))
    if not isinstance(written, dict):
        raise WildtallyError(f"{path} should hold settings such as `name: my-survey`")
    return reduce(_merged, map(_override, overrides), written)


def build_study(written: Mapping[str, Any]) -> Study:
    """Lay what the user wrote over the recipe, and check the result."""
    task, recipe = written.get("task"), written.get("recipe", Study.model_fields["recipe"].default)
    if task not in list(TASK_RULES):
        raise WildtallyError(f"`task` must be {' or '.join(TASK_RULES)}")
    recipes = yaml.safe_load((files("wildtally.study") / f"recipes/{task}.yaml").read_bytes())
    if recipe not in list(recipes):
        raise WildtallyError(f"`recipe` must be {' or '.join(recipes)}")
    try:
        return Study.model_validate(_merged(recipes[recipe], written))
    except ValidationError as error:
        raise WildtallyError("; ".join(map(_explain, error.errors()[:10]))) from None


def label_source(path: str, overrides: Sequence[str]) -> LabelSource:
    """An entry of `labels`, from overrides such as ``columns.image=Photo``."""
    written: dict[str, Any] = reduce(_merged, map(_override, overrides), {})
    if unknown := written.keys() - (names := LabelSource.model_fields.keys() - {"path"}):
        raise WildtallyError(
            f"`{min(unknown)}` is not a setting of labels; they are {', '.join(sorted(names))}"
        )
    try:
        return LabelSource.model_validate({**written, "path": path})
    except ValidationError as error:
        raise WildtallyError("; ".join(map(_explain, error.errors()[:10]))) from None


def _parse(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        raise WildtallyError(
            f"{source} is not valid YAML: {error}\nIndent with spaces, and put single quotes "
            "around a path that holds \\ or begins with { or *"
        ) from None
    except RecursionError:
        raise WildtallyError(f"{source} is nested too deeply to be a study") from None


def _override(text: str) -> dict[str, Any]:
    """
    >>> _override("training.epochs=3")
    {'training': {'epochs': '3'}}
    """
    key, equals, value = text.partition("=")
    if not equals:
        raise WildtallyError(f"the override {text!r} should look like training.epochs=3")
    return nested({key.strip(): _parse(value, f"the override {text!r}")})


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        # A section whose lines are all commented out reads as None.
        both = isinstance(value, dict | None) and isinstance(under.get(key), dict)
        merged[key] = _merged(under[key], value or {}) if both else value
    return merged


def _explain(error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key, setting_names(), n=1)
        return f"`{key}` is not a setting" + (f" (did you mean `{close[0]}`?)" if close else "")
    if error["type"] == "string_pattern_mismatch":
        return f"`{key}` may hold only letters, digits, spaces and . _ -"
    message = error["msg"].removeprefix("Value error, ")
    return f"`{key}`: {message}" if key else message


def setting_names(section: type[BaseModel] = Study, prefix: str = "") -> list[str]:
    names = []
    for name, field in section.model_fields.items():
        # An optional section is `Section | None`.
        optional = isinstance(field.annotation, UnionType)
        inner = get_args(field.annotation)[0] if optional else field.annotation
        if isinstance(inner, type) and issubclass(inner, BaseModel):
            names += setting_names(inner, f"{prefix}{name}.")
        else:
            names.append(prefix + name)
    return names


DESCRIPTION = "dataset.json"


def study_of(folder: Path) -> Study:
    return Study.model_validate(read_json(folder / DESCRIPTION)["study"])

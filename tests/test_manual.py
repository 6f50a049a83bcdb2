"""The manual as it stands. Pages that need Kubeflow or Helm are followed in tests/platform."""

import pkgutil
import re
from urllib.parse import unquote

import pytest

from infra.programs import ROOT
from tests.cli.test_commands import wildtally  # noqa: F401
from tests.manual.pages import (
    COMMANDS,
    DOCSTRINGS,
    PAGES,
    commands,
    examples,
    needs_platform,
    prose,
)
from tests.manual.reader import project, reader  # noqa: F401
from wildtally.errors import WildtallyError


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def links(page):
    for target in re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page)):
        path, _, anchor = unquote(target).partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each([page for page in [*PAGES, *DOCSTRINGS] if examples(page) and not needs_platform(page)])
def test_its_examples_work(page, reader):  # noqa: F811
    reader.follow(page)


@pytest.mark.parametrize(
    "example",
    [
        "sh\nwildtally counts elephant-seals survey --out counts",
        "sh\nwildtally count elephant-seals survey --out counts [--heatmaps]",
        "sh\nwildtally count elephant-seals nowhere --out counts",
        "sh\nwildtally train study.yaml --set training.epoch=3",
        "sh\nwildtally season study.yaml",
        "sh\ncd survey && wildtally init .",
        "yaml\nsearch: {trial: 20}",
        "python\nimport wildtally\nwildtally.train('study.yaml')['test']['error']",
    ],
)
def test_a_wrong_example_is_found(example, reader, tmp_path):  # noqa: F811
    (page := tmp_path / "page.md").write_text(f"```{example}\n```\n")
    with pytest.raises((AssertionError, WildtallyError, KeyError)):
        reader.follow(page)


@each([*PAGES, ROOT / "CHANGELOG.md"])
def test_its_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert set(others) <= {target for target, _ in links(readme)}


@each(PAGES)
def test_the_commands_in_its_prose_exist(page):
    for words in commands("\n".join(re.findall(r"`(wildtally [^`]+)`", prose(page)))):
        command = COMMANDS
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        options = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= {*options, "--help"}


@each(PAGES)
def test_its_make_targets_and_scripts_exist(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    scripts = [one.text for one in examples(page) if one.kind == "sh"]
    code = "\n".join([*scripts, *re.findall(r"`([^`]+)`", prose(page))])
    assert set(re.findall(r"^make ([\w-]+)", code, re.MULTILINE)) <= set(targets)
    for path in re.findall(r"(?<![\w/.-])(?:benchmarks|charts|infra|studies|tests)/[\w/.-]+", code):
        assert (ROOT / path).exists()


def test_the_architecture_names_code_that_exists():
    names = re.findall(r"`(\w+(?:\.\w+)+)`", prose(ROOT / "docs/architecture.md"))
    library = {module.name for module in pkgutil.iter_modules([ROOT / "src/wildtally"])}
    ours = [name for name in names if name.split(".")[0] in library and not name.endswith(".py")]
    assert len(ours) > 30
    for name in ours:
        pkgutil.resolve_name(f"wildtally.{name}")

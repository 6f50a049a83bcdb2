"""The manual's pages, and the examples in them."""

import inspect
import re
import shlex
import textwrap
from dataclasses import dataclass

import yaml
from typer.main import get_command

import wildtally
from infra.programs import CHART, ROOT
from wildtally.cli.main import app

COMMANDS = get_command(app)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC_FUNCTIONS = [
    *filter(inspect.isfunction, (getattr(wildtally, name) for name in dir(wildtally))),
    wildtally.Model.predict,
    wildtally.Model.detect,
]
_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
_OPTIONAL = re.compile(r" \[([^\]]*)\]")


@dataclass(frozen=True)
class Example:
    kind: str
    """sh, python, or what its YAML is: study, sync, values or rules."""
    text: str


@dataclass(frozen=True)
class Docstring:
    """A public function's example, to be followed as a page is."""

    name: str
    code: str

    @classmethod
    def of(cls, function):
        _, example = inspect.getdoc(function).split("\nExample:\n")
        assert f"{function.__name__}(" in example
        return cls(function.__name__, textwrap.dedent(example))

    def read_text(self):
        return f"```python\nimport wildtally\n{self.code}\n```\n"


DOCSTRINGS = [Docstring.of(function) for function in PUBLIC_FUNCTIONS]


def examples(page):
    return [
        Example(_kind_of_yaml(text) if language == "yaml" else language or "sh", text)
        for language, text in _FENCE.findall(page.read_text())
        if language not in ("text", "csv")
    ]


def prose(page):
    return _FENCE.sub("", page.read_text())


def needs_platform(page):
    return any(
        one.kind in ("sync", "values", "rules") or re.search(r"--cluster|cluster=", one.text)
        for one in examples(page)
    )


def commands(script):
    """The words of each call of wildtally. One with [options] is given without and with them."""
    for line in script.replace("\\\n", " ").splitlines():
        for form in dict.fromkeys([_OPTIONAL.sub("", line), _OPTIONAL.sub(r" \1", line)]):
            words = shlex.split(form, comments=True)
            if words[:1] == ["wildtally"]:
                yield words[1:]
            else:
                hidden = re.search(rf"wildtally ({'|'.join(COMMANDS.commands)}) ", " ".join(words))
                assert not hidden, f"to be run, the command must begin its line: {line}"


def _kind_of_yaml(text):
    keys = set(yaml.safe_load(text))
    if keys & set(yaml.safe_load((CHART / "values.yaml").read_text())) and "owner" not in keys:
        return "values"
    return "sync" if "owner" in keys else "rules" if keys == {"rules"} else "study"

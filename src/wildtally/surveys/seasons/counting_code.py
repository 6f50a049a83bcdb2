"""A digest of the code that can change a count. When it changes, the archive is counted again."""

import ast
import functools
import io
import tokenize
from pathlib import Path

from wildtally.storage.digests import digest_of

_LIBRARY = Path(__file__).parents[2]
# Whole folders, so that a new module is covered until it is known not to matter.
_FOLDERS = ("imagery", "inference", "models", "surveys/counts")
# These find or draw images, train or export a network, or describe a finished count.
_ASIDE = {
    "imagery": ("discovery", "preview", "thumbnails"),
    "inference": ("probability_maps", "quantising", "ranging"),
    "models": ("augmentation", "losses"),
    "counts": ("counted", "heat_maps", "inputs", "model_choice", "report"),
}


@functools.cache
def counting_digest(library: Path = _LIBRARY) -> str:
    sources = sorted(path for folder in _FOLDERS for path in (library / folder).rglob("*.py"))
    kept = (path for path in sources if path.stem not in _ASIDE.get(path.parent.name, ()))
    return digest_of([code for path in kept if (code := _code_in(path.read_text("utf-8")))])


def _code_in(source: str) -> list[str]:
    r"""The lines, less comments and docstrings. A syntax tree would differ between Pythons.

    >>> _code_in('"What it is."\n\nx = "#"  # Why.\n')
    ['x = "#"']
    """
    lines = source.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            row, column = token.start
            lines[row - 1] = lines[row - 1][:column]
    prose = {
        row
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if isinstance(node.value.value, str)
        for row in range(node.lineno - 1, node.end_lineno or node.lineno)
    }
    return [line.rstrip() for row, line in enumerate(lines) if line.strip() and row not in prose]

"""The edge of the Python API, where a caller's slips become a WildtallyError."""

import functools
import inspect
import re
import reprlib
from collections.abc import Callable, Iterator, Set
from typing import Any, ParamSpec, TypeVar

from wildtally.errors import WildtallyError, explain
from wildtally.system import require_posix

P = ParamSpec("P")
T = TypeVar("T")

_WRONG_PATHS = (
    FileExistsError,
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Check a function's arguments against its annotations, and explain paths that are wrong.

    Each call also lists S3 afresh, since files may have come or gone in a notebook's long life.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        from wildtally.storage.listing import snapshot

        require_posix()
        call = signature.bind(*args, **kwargs)
        for name, value in call.arguments.items():
            if (wanted := signature.parameters[name].annotation) is not inspect.Parameter.empty:
                call.arguments[name] = _converted(function.__name__, name, value, wanted)
        try:
            with snapshot():
                return function(*call.args, **call.kwargs)
        except _WRONG_PATHS as error:
            raise WildtallyError(explain(error)) from error

    return checked


def _converted(function: str, name: str, value: Any, wanted: Any) -> Any:
    # `wildtally --help` imports this module, and does not need pydantic.
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    # In a notebook a list is often a glob's generator, or a column of a table.
    if isinstance(value, Iterator | Set) or getattr(value, "ndim", None) == 1:
        value = list(value)
    try:
        adapter = TypeAdapter(wanted, config=ConfigDict(arbitrary_types_allowed=True))
        return adapter.validate_python(value)
    except ValidationError:
        is_plain = isinstance(value, int | float | list | tuple | None)
        given = reprlib.repr(value) if is_plain else f"a {type(value).__name__}"
        raise WildtallyError(
            f"{function}: `{name}` cannot be {given}; it takes {_in_words(wanted)}"
        ) from None


def _in_words(annotation: Any) -> str:
    """
    >>> import pathlib, typing
    >>> _in_words(typing.Sequence[pathlib.Path] | None), _in_words(int)
    ('Optional[Sequence[Path]]', 'int')
    """
    return re.sub(r"\b(\w+\.)+", "", inspect.formatannotation(annotation))

"""Holds a result to the type that its function declares."""

import inspect

from pydantic import ConfigDict, TypeAdapter


def assert_typed(function, result):
    """Every key that is required is there, and no key that is not declared."""
    declared = inspect.signature(function).return_annotation
    # In a tuple, because an adapter takes no configuration for a typed dictionary itself.
    adapter = TypeAdapter(tuple[declared], config=ConfigDict(arbitrary_types_allowed=True))
    adapter.validate_python((result,), strict=True, extra="forbid")
    return result

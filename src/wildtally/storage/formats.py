"""Plans that outlive the release that wrote them."""

import json
from typing import Self

from pydantic import BaseModel

from wildtally.errors import WildtallyError
from wildtally.storage.paths import AnyPath


class Stored(BaseModel):
    format: int = 1
    """Raise it in a subclass when an older release would misread the file."""

    @classmethod
    def read(cls, path: AnyPath, *, cure: str) -> Self:
        """`cure` is for a file that is damaged. One that states no format is of the first."""
        content = path.read_bytes()
        try:
            stored = {"format": 1, **json.loads(content)}
            require_known(path, stored["format"], cls.model_fields["format"].default)
            return cls.model_validate(stored)
        except (ValueError, TypeError):
            raise WildtallyError(f"{path} is damaged: {cure}") from None


def require_known(path: AnyPath, stated: int, newest: int) -> None:
    if stated > newest:
        raise WildtallyError(f"{path} is of format {stated}: upgrade wildtally to use it")

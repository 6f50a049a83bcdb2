"""Which database: the PostgreSQL that the environment names, or SQLite in the workspace."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import optuna

from wildtally.errors import StoreError
from wildtally.training.search.databases import DATABASE_VARIABLE, Database, Embedded
from wildtally.training.search.postgresql import PostgreSQL

# A driver's message can quote the address, password and all, so only these words of it are shown.
_CAUSES = re.compile(
    "password authentication failed|no password supplied|does not exist|permission denied"
    "|connection refused|timeout expired|failed to resolve host|too many clients"
    "|disk is full|not a database|malformed|readonly database",
    re.IGNORECASE,
)


def database_url() -> str:
    return os.environ.get(DATABASE_VARIABLE, "").strip()


@contextmanager
def open_database() -> Iterator[Database]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    database = PostgreSQL(url) if (url := database_url()) else Embedded()
    try:
        yield database
    except database.errors as error:
        cause = _CAUSES.search(f"{error} {error.__cause__}")
        raise StoreError(
            f"the search cannot use {database.described} "
            f"({cause[0].lower() if cause else type(error).__name__}). "
            "Put that right and run again: finished trials are kept"
        ) from None

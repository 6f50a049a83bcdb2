"""Where trials are kept. A database gives locks that end with their holder, which is how a dead
worker is told from a slow one.
"""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from optuna.exceptions import StorageInternalError, UpdateFinishedTrialError
from optuna.storages import RDBStorage
from sqlalchemy import NullPool, create_engine, inspect
from sqlalchemy.exc import SQLAlchemyError

from wildtally.errors import WildtallyError
from wildtally.storage.digests import digest_of
from wildtally.storage.workspace import workspace

DATABASE_VARIABLE = "WILDTALLY_SEARCH_DATABASE"

T = TypeVar("T")
Confirm = Callable[[], object]
"""Raises if a lock has been lost."""


class Database(ABC):
    dialect: str
    described: str
    driver_error: type[Exception]
    grace_s = 0
    """How long a living holder may take to get back a lock that the database has dropped."""

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        # A trial is finished behind its worker's back only if that worker was long cut off.
        return self.driver_error, SQLAlchemyError, StorageInternalError, UpdateFinishedTrialError

    @abstractmethod
    def connect(self) -> Any: ...

    @abstractmethod
    def lock(self, *subject: object) -> AbstractContextManager[Confirm]:
        """For a short while. An outage ends it."""

    @abstractmethod
    def is_locked(self, *subject: object) -> bool: ...

    def hold(self, *subject: object) -> AbstractContextManager[object]:
        """A lock that lasts through outages, but for `grace_s` after each."""
        return self.lock(*subject)

    def patiently(self, call: Callable[[], T]) -> T:
        """Through an outage. `call` must be safe to repeat, whatever part of it took effect."""
        return call()

    def storage(self) -> RDBStorage:
        # With no pool, no connection goes stale during a long epoch.
        connecting = {"creator": self.connect, "poolclass": NullPool}
        with self.lock("tables"):
            tables = inspect(create_engine(self.dialect, **connecting)).get_table_names()
            if "alembic_version" in tables and "trials" not in tables:
                raise WildtallyError(
                    f"{self.described} belongs to another program, such as MLflow: "
                    "give searches a database of their own"
                )
            return RDBStorage(self.dialect, connecting)


class Embedded(Database):
    dialect = "sqlite://"
    driver_error = sqlite3.Error

    def __init__(self) -> None:
        self._path = workspace() / "searches.db"
        self.described = str(self._path)

    def connect(self) -> Any:
        return sqlite3.connect(self._path, timeout=60)

    @contextmanager
    def lock(self, *subject: object) -> Iterator[Confirm]:
        with _file_lock(subject):
            yield lambda: None

    def is_locked(self, *subject: object) -> bool:
        try:
            with _file_lock(subject).acquire(blocking=False):
                return False
        except Timeout:
            return True


def _file_lock(subject: object) -> FileLock:
    return FileLock(workspace("locks") / f"search-{digest_of(subject)}.lock")

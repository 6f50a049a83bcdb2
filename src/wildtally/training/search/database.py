"""Where trials are kept: SQLite in the workspace, or PostgreSQL for several machines.

A database gives locks that end with their holder, which is how a dead worker
is told from a slow one. Optuna's heartbeat would give up on living workers when the database
restarts: its thread ends at the first failed write, and it takes an outage for their silence.
"""

import os
import re
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar

import optuna
from filelock import FileLock, Timeout
from optuna.exceptions import StorageInternalError, UpdateFinishedTrialError
from optuna.storages import RDBStorage
from sqlalchemy import NullPool, create_engine, event, inspect
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import SQLAlchemyError

from wildtally.errors import StoreError, WildtallyError
from wildtally.storage.digests import digest_of
from wildtally.storage.retry import with_retries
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


# The server frees the locks of a machine that has vanished after a minute, not two hours.
_KEEP_ALIVE = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
)
# We notice a server that has vanished in 10 s, and try it for 10 s: together, within the grace.
_TIMEOUTS: dict[str, Any] = {
    "connect_timeout": 10,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}
_RETAKE_S = 1
# A connection that fails has no SQLSTATE, so only its words tell a refusal from an outage.
_REFUSAL = re.compile("authentication failed|no password|does not exist|permission denied|pg_hba")
_LOST_OR_SHUT_DOWN = ("08", "57P")


class PostgreSQL(Database):
    dialect = "postgresql+psycopg://"
    described = f"the database that {DATABASE_VARIABLE} names"
    grace_s = 30

    def __init__(self, url: str) -> None:
        self._url, understood = re.subn(r"^postgres(ql)?(\+\w+)?://", "postgresql://", url)
        if not understood:
            raise WildtallyError(
                f"{DATABASE_VARIABLE} should look like postgresql://user:password@host/database"
            )
        try:
            import psycopg
        except ImportError:
            raise WildtallyError(
                f"{DATABASE_VARIABLE} needs a driver: pip install 'wildtally[postgresql]'"
            ) from None
        self._driver, self.driver_error = psycopg, psycopg.Error

    def connect(self) -> Any:
        return self._driver.connect(self._url, **_TIMEOUTS)

    def patiently(self, call: Callable[[], T]) -> T:
        return with_retries("PostgreSQL", call, self._is_outage)

    def storage(self) -> RDBStorage:
        storage = super().storage()
        event.listen(storage.engine, "handle_error", self._unwrap_outage)
        return storage

    @contextmanager
    def lock(self, *subject: object) -> Iterator[Confirm]:
        with self._session() as session:
            session.execute("SELECT pg_advisory_lock(%s)", [_key(subject)])
            yield lambda: session.execute("SELECT 1")

    def is_locked(self, *subject: object) -> bool:
        with self._session() as session:
            # It is let go as the statement ends, so one look is never mistaken for a holder.
            answer = session.execute("SELECT pg_try_advisory_xact_lock(%s)", [_key(subject)])
            return not answer.fetchone()[0]

    @contextmanager
    def hold(self, *subject: object) -> Iterator[None]:
        over = threading.Event()

        def keep() -> None:
            while not over.is_set():
                with suppress(self.driver_error), self._session() as session:
                    while not over.is_set():
                        # Taking it again changes nothing, and shows whether the session lives.
                        session.execute("SELECT pg_try_advisory_lock(%s)", [_key(subject)])
                        over.wait(_RETAKE_S)
                over.wait(_RETAKE_S)

        (keeper := threading.Thread(target=keep, daemon=True)).start()
        try:
            yield
        finally:
            over.set()
            keeper.join()

    @contextmanager
    def _session(self) -> Iterator[Any]:
        with self.connect() as session:
            session.autocommit = True
            session.execute(_KEEP_ALIVE)
            yield session

    def _is_outage(self, error: BaseException | None) -> bool:
        if not isinstance(error, self._driver.OperationalError):
            return error is not None and self._is_outage(error.__cause__)
        if error.sqlstate:
            return error.sqlstate.startswith(_LOST_OR_SHUT_DOWN)
        return not _REFUSAL.search(str(error))

    def _unwrap_outage(self, context: ExceptionContext) -> None:
        """Optuna answers SQLAlchemy's errors by adding a trial again, though it may be there."""
        if self._is_outage(context.original_exception):
            raise self._driver.OperationalError(str(context.original_exception))


def _key(subject: object) -> int:
    return int(digest_of(subject)[:15], 16)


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

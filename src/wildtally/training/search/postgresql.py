"""Trials in PostgreSQL, for workers on several machines. A restart of it costs no trial."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from optuna.storages import RDBStorage
from sqlalchemy import event
from sqlalchemy.engine import ExceptionContext

from wildtally.errors import WildtallyError
from wildtally.storage.digests import digest_of
from wildtally.storage.outages import outlasting
from wildtally.training.search.databases import DATABASE_VARIABLE, Confirm, Database, T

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
        return outlasting("PostgreSQL", call, self._is_outage)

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

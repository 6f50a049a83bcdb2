"""The lease on a model's champion, held in MLflow: a laptop and a cluster may share no more.

MLflow has no conditional write. So each contender tags the model with a claim of its own, and
holds the lease only if it then sees no other. Of two at once, at least one sees both.
"""

import random
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from wildtally.errors import StoreError
from wildtally.progress import note
from wildtally.storage.leases import Confirm, lease
from wildtally.tracking.client import connect, is_local

# A claim is written once, so that one which was taken away cannot come back with a heartbeat.
_CLAIM, _HEARTBEAT = "wildtally.lease.", "wildtally.heartbeat."
_BEATS_A_TERM, _LOOKS_A_TERM = 6, 60


@contextmanager
def champion_lease(name: str) -> Iterator[Confirm]:
    """Call what it gives just before the alias moves: that raises if another has taken over."""
    if is_local():
        with lease("champion", name):
            yield lambda: None
    else:
        with connect() as client, ModelLease(client, name) as held:
            yield held.confirm


class ModelLease:
    """A claim whose heartbeat stands still for `term_s` of a waiter's looks is taken away."""

    def __init__(self, client: MlflowClient, name: str, *, term_s: float = 60) -> None:
        self._client, self._name, self._term_s = client, name, term_s
        self._id, self._over = uuid.uuid4().hex, threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> Self:
        while True:
            self._wait()
            self._tag(_CLAIM)
            if set(self._claims()) == {self._id}:
                self._keeper.start()
                return self
            self._withdraw(self._id)
            time.sleep(random.uniform(0, self._term_s / _LOOKS_A_TERM))

    def confirm(self) -> None:
        self._tag(_HEARTBEAT)
        if self._id not in self._claims():
            raise StoreError(f"another run took over the lease on {self._name}: run again")

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._keeper.join()
        with suppress(MlflowException):
            self._withdraw(self._id)

    def _wait(self) -> None:
        seen = Counter[tuple[str, str]]()
        while claims := self._claims():
            if seen.total() == 5:
                note(f"Waiting for another run that is choosing the champion of {self._name}")
            seen.update(claims.items())
            for holder, heartbeat in claims.items():
                if seen[holder, heartbeat] > _LOOKS_A_TERM:
                    self._withdraw(holder)
            time.sleep(self._term_s / _LOOKS_A_TERM)

    def _keep(self) -> None:
        while not self._over.wait(self._term_s / _BEATS_A_TERM):
            with suppress(MlflowException):
                self._tag(_HEARTBEAT)

    def _claims(self) -> dict[str, str]:
        """Each contender's last heartbeat."""
        tags = self._client.get_registered_model(self._name).tags
        holders = [key.removeprefix(_CLAIM) for key in tags if key.startswith(_CLAIM)]
        return {holder: tags.get(_HEARTBEAT + holder, "") for holder in holders}

    def _tag(self, kind: str) -> None:
        self._client.set_registered_model_tag(self._name, kind + self._id, uuid.uuid4().hex)

    def _withdraw(self, holder: str) -> None:
        for kind in (_CLAIM, _HEARTBEAT):
            self._client.delete_registered_model_tag(self._name, kind + holder)

"""Starting a job's ranks. Each node runs this module, and torchrun reads its PET_ variables.

python -m wildtally.training.nodes JOB
"""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from wildtally.storage.leases import lease_on, wait_for_release
from wildtally.storage.paths import AnyPath
from wildtally.storage.threads import THREADS_VARIABLE, thread_budget

# The file through which the ranks of one machine find each other.
MEETING_VARIABLE = "WILDTALLY_RANKS_MEETING"
_ALIVE = "alive.lock"


class RanksLostError(Exception):
    """A rank crashed or was killed. Another attempt goes on from the checkpoint."""


IsRunning = Callable[[], bool]
"""False once the ranks have finished. Raises `RanksLostError` if they have failed."""


@dataclass(frozen=True)
class Nodes:
    """Somewhere to run ranks."""

    gpus: int
    """On each node."""
    start: Callable[[AnyPath, int], AbstractContextManager[IsRunning]]
    """Given a job's folder and the ranks for each node. Leaving the context stops them."""


def wanting(job: AnyPath) -> AbstractContextManager[object]:
    """Whoever starts a job holds this, and the ranks last no longer than that."""
    return lease_on(job / _ALIVE)


def wait_until_unwanted(job: AnyPath) -> None:
    wait_for_release(job / _ALIVE)


def node_arguments(job: AnyPath) -> list[str]:
    """For Python."""
    return ["-P", "-m", "wildtally.training.nodes", str(job)]


@contextmanager
def start_here(job: AnyPath, devices: int) -> Iterator[IsRunning]:
    def is_running() -> bool:
        if status := node.poll():
            raise RanksLostError(f"torchrun ended with status {status}")
        return status is None

    with TemporaryDirectory(ignore_cleanup_errors=True) as meetings:
        environment = {**os.environ, "PET_NPROC_PER_NODE": str(devices), **_privately(meetings)}
        with subprocess.Popen([sys.executable, *node_arguments(job)], env=environment) as node:
            try:
                yield is_running
            finally:
                node.kill()


def _privately(meetings: str) -> dict[str, str]:
    """torch's TCP store listens on every interface and has no password, so files stand for it."""
    loopback = socket.if_indextoname(1)
    return {
        "PET_RDZV_BACKEND": "c10d",
        "PET_RDZV_CONF": "store_type=file",
        "PET_RDZV_ENDPOINT": f"{meetings}/torchrun",
        "PET_LOCAL_ADDR": "127.0.0.1",
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        MEETING_VARIABLE: f"{meetings}/ranks",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": f"={loopback}",
    }


if __name__ == "__main__":
    # Left to itself, torchrun gives each rank one thread, and so a GPU's loader no workers.
    threads = max(1, thread_budget() // int(os.environ["PET_NPROC_PER_NODE"]))
    os.environ.update({THREADS_VARIABLE: str(threads), "PYTHONSAFEPATH": "1"})
    torchrun = ["-m", "torch.distributed.run", "-m", "wildtally.training.worker", sys.argv[1]]
    os.execv(sys.executable, [sys.executable, *torchrun])

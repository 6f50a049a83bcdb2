"""Build the images, then run a command where a `Node` can start. It needs Linux and root.

python -m infra.testcluster COMMAND...
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from filelock import FileLock

from infra.testcluster import STATE, images

_UNSHARE = "unshare --net --mount --pid --ipc --uts --fork --kill-child --mount-proc"


def run_isolated(command: list[str]) -> int:
    before = _cgroups()
    try:
        script = Path(__file__).with_name("isolate.sh")
        return subprocess.run([*_UNSHARE.split(), "sh", script, *command], check=False).returncode
    finally:
        # Containers' cgroups outlive the namespaces, and are busy until their last process is gone.
        deadline = time.monotonic() + 60
        for cgroup in sorted(_cgroups() - before, reverse=True):
            while (cgroup / "cgroup.procs").read_text() and time.monotonic() < deadline:
                time.sleep(0.2)
            cgroup.rmdir()


def _cgroups() -> set[Path]:
    root = Path("/sys/fs/cgroup")
    return {path.resolve() for at in ("k8s.io/**", "*/k8s.io/**") for path in root.glob(f"{at}/")}


if __name__ == "__main__":
    if os.geteuid():
        sys.exit("The test cluster runs a kubelet, which needs root.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    STATE.mkdir(parents=True, exist_ok=True)
    with FileLock(STATE / "lock"):
        images.build()
        sys.exit(run_isolated(sys.argv[1:]))

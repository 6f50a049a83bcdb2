import subprocess
import sys
import time

import psutil
import pytest

HOLDER = """
import os, pathlib, sys
from wildtally.storage.processes import tethered

family = ["sh", "-c", "sleep 60 & sleep 60"]
with tethered(family, environment=os.environ, log=pathlib.Path(os.devnull)):
    sys.stdin.read()
"""


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("killed", [False, True])
def test_children_and_their_own_end_with_their_holder(killed):
    deadline = time.monotonic() + 45
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE) as holder:
        while len(family := psutil.Process(holder.pid).children(recursive=True)) < 3:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        if killed:
            holder.kill()
    while any(map(is_alive, family)):
        assert time.monotonic() < deadline
        time.sleep(0.05)

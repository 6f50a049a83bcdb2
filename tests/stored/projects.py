"""A user's project as each release left it, which `make_project.py` packed.

Each has a workspace, and the folders `seals` (regression) and `albatrosses` (detection) with a
study, a `run` and an audited `counts`. The seals also have an `archive` and its `season`.
"""

import json
import shutil
import tarfile
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

RELEASES = ("ba193ba", "194294c")
# What is stored holds absolute paths, so only here is a project where its user left it.
HOME = Path("/tmp/wildtally-stored")


def unpack(release, folder):
    """Returns what the release's commands answered, by the folder that each wrote."""
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as packed:
        packed.extractall(folder, filter="data")
    return json.loads((folder / "answers.json").read_text())


@contextmanager
def in_place(release):
    """The project's own folder, empty, and kept from other test processes meanwhile."""
    with FileLock(HOME / f"{release}.lock"):
        shutil.rmtree(folder := HOME / release, ignore_errors=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

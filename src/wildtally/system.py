"""The systems that wildtally runs on."""

import os
import sys

from wildtally.errors import WildtallyError


def require_posix() -> None:
    """Pipelines need process groups and `sh`, and paths are read with forward slashes."""
    if sys.platform.startswith("win"):
        raise WildtallyError(
            "wildtally runs on Linux, macOS or WSL2, and not on Windows itself: "
            "run `wsl --install`, and install wildtally there"
        )


def restart_in_utf8() -> None:
    """In the C locale Python may take file names for ASCII, and then no accent can be read."""
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        arguments = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, {**os.environ, "PYTHONUTF8": "1"})

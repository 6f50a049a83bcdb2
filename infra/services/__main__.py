"""Run PostgreSQL, S3 and MLflow on loopback until interrupted, and print how to reach them."""

import argparse
import shlex
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from infra.programs import ROOT, ServerError
from infra.services.platform import Platform


def serve(folder: Path) -> None:
    with Platform(folder) as platform:
        variables = platform.environment().items()
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables)
        (script := folder / "environment.sh").touch(mode=0o600)
        script.write_text(exports)
        print(exports, end="", flush=True)
        print(
            f"\nIn another terminal: source {shlex.quote(str(script))}\n"
            f"MLflow's UI is at {platform.mlflow.url}, for the user and password above.\n"
            "Ctrl-C stops the services. Their data stays.",
            file=sys.stderr,
        )
        while not (stopped := [it for it in platform.servers if not it.is_running]):
            time.sleep(1)
        raise ServerError(f"{type(stopped[0]).__name__} stopped: see {stopped[0].log}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m infra.services", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / ".services")
    folder = parser.parse_args().folder.resolve()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), FileLock(folder / "lock", timeout=0):
            serve(folder)
    except Timeout:
        sys.exit(f"The services in {folder} are running already.")
    except ServerError as error:
        sys.exit(str(error))


main()

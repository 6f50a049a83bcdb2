import os
import shutil
import signal
import subprocess
from pathlib import Path

from infra.programs import CHART, Server, ServerError, program

# PostgreSQL will not run as root.
USER = "nobody" if os.geteuid() == 0 else None


def postgresql_programs() -> Path:
    return program("pg_ctl", "install PostgreSQL (apt-get install postgresql)").parent


class PostgreSQL(Server):
    """Under root, the user `nobody` must be able to reach `folder`."""

    stop_signal = signal.SIGINT
    user = USER

    def __init__(self, folder: Path, port: int, password: str) -> None:
        super().__init__(folder)
        self.port, self._password, self._programs = port, password, postgresql_programs()
        self.url = f"postgresql://postgres:{password}@127.0.0.1:{port}"
        """The superuser's, without a database's name."""

    def command(self) -> list[str | Path]:
        return [self._programs / "postgres", "-Ddata", "-h127.0.0.1", f"-p{self.port}", "-k", ""]

    def is_ready(self) -> bool:
        asking = [str(self._programs / "pg_isready"), "-q", "-h127.0.0.1", f"-p{self.port}"]
        return subprocess.run([*asking, "-Upostgres"], check=False).returncode == 0

    def start(self) -> None:
        if not (self.folder / "data").exists():
            if USER:
                shutil.chown(self.folder, USER)
            password = self.folder / "password"
            password.write_text(self._password)
            options = "-Ddata", "-Upostgres", "-Ascram-sha-256", "-EUTF8", "--no-sync"
            try:
                self._run("initdb", *options, "--pwfile=password", user=USER)
            finally:
                password.unlink()
        super().start()

    def provide(self, name: str, password: str) -> None:
        """A role, and its own database of the same name."""
        self._run(
            *("psql", "-X", "-h127.0.0.1", f"-p{self.port}", "-Upostgres"),
            f"--file={CHART / 'files' / 'roles.sql'}",
            PGPASSWORD=self._password,
            ROLE=name,
            DATABASE=name,
            PASSWORD=password,
        )

    def _run(self, name: str, *arguments: str, user: str | None = None, **variables: str) -> None:
        done = subprocess.run(
            [self._programs / name, *arguments],
            cwd=self.folder,
            env={"PATH": os.environ["PATH"], **variables},
            user=user,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise ServerError(f"{name} failed:\n{done.stderr}")

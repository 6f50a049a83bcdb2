"""The chart's own scripts back up a real PostgreSQL and a real store, and restore them."""

import os
import runpy
import shutil
import subprocess
import sys

import boto3
import psycopg
import pytest
import requests

from infra.programs import CHART, free_port
from infra.services.postgresql import USER, PostgreSQL, postgresql_programs
from infra.services.tracking import MLflow
from tests.platform.releases import INGRESS, render, variables
from tests.platform.test_services import ask
from tests.platform.test_tracking import STORED, add
from tests.services import running
from wildtally import promote
from wildtally.errors import WildtallyError
from wildtally.models.bundle import Bundle
from wildtally.tracking.registry import fetch

NAMES = {f"{it.upper()}_{kind}": it for it in ("mlflow", "optuna") for kind in ("DATABASE", "USER")}
PASSWORD = 'it\'s "new" :role \\ $(id) %s'


class ChartsPostgreSQL(PostgreSQL):
    def __init__(self, folder):
        super().__init__(folder, free_port(), PASSWORD)
        shutil.copytree(CHART / "files", folder / "scripts")
        if USER:
            shutil.chown(folder, USER)

    def variables(self):
        return {
            **NAMES,
            **dict.fromkeys(["MLFLOW_PASSWORD", "OPTUNA_PASSWORD"], self._password),
            "PATH": f"{postgresql_programs()}:{os.environ['PATH']}",
            "PGDATA": str(self.folder / "data"),
            "PGHOST": str(self.folder),
            "PGPORT": str(self.port),
            "BACKUPS": str(self.folder),
        }

    def command(self):
        return ["sh", "scripts/serve-postgresql.sh", "-h127.0.0.1"]

    def start(self):
        super(PostgreSQL, self).start()

    def script(self, name, *arguments, **more):
        command = ["sh", CHART / "files" / name, *arguments]
        environment = {**self.variables(), **more}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def connect(self, name, **more):
        given = {"dbname": name, "user": name, "password": self._password, **more}
        return psycopg.connect(host="127.0.0.1", port=self.port, autocommit=True, **given)

    def back_up(self, **more):
        done = self.script("backup.sh", **{"KEEP": "2", "PGHOST": "127.0.0.1", **more})
        assert done.returncode == 0, done.stderr
        return self.folder / done.stdout.split()[-1]


@pytest.fixture(scope="module")
def server():
    with running(ChartsPostgreSQL) as server:
        yield server


def test_the_superuser_cannot_enter_by_the_network(server):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        server.connect("postgres")


def test_only_a_backup_that_succeeds_removes_the_oldest(server, tmp_path):
    others = ["20250101T000000Z", "20260101T000000Z", "lost+found"]
    for name in others:
        (tmp_path / name).mkdir()
    here = {"BACKUPS": str(tmp_path), "KEEP": "2", "PGHOST": "127.0.0.1"}
    assert server.script("backup.sh", **here, OPTUNA_PASSWORD="mistyped").returncode
    assert sorted(it.name for it in tmp_path.iterdir()) == others
    new = server.back_up(**here).name
    assert {it.name for it in tmp_path.iterdir()} == {new, *others[1:]}


def test_a_restore_that_cannot_finish_changes_nothing(server, tmp_path):
    backup = tmp_path / server.back_up(BACKUPS=str(tmp_path)).name
    with server.connect("mlflow") as session:
        session.execute("CREATE TABLE later AS SELECT 1")
    with server.connect("optuna"):
        assert "Stop MLflow and any search" in server.script("restore.sh", backup).stderr
    (backup / "optuna.dump").write_bytes(b"PGDMP")
    assert server.script("restore.sh", backup).returncode
    with server.connect("mlflow") as session:
        assert session.execute("SELECT * FROM later").fetchall() == [(1,)]


def test_mlflow_comes_back_from_a_backup_with_new_passwords(platform, server, tmp_path):
    experiment = ask(platform, "experiments/create", name="backed up").json()
    with psycopg.connect(platform.environment()["WILDTALLY_SEARCH_DATABASE"]) as session:
        session.execute("CREATE TABLE backed_up AS SELECT 7")
    passwords = {f"{it.upper()}_PASSWORD": platform.passwords[it] for it in ("mlflow", "optuna")}
    backup = server.back_up(PGPORT=str(platform.postgresql.port), **passwords)

    done = server.script("restore.sh", backup)
    assert done.returncode == 0, done.stderr
    server.stop()
    server._password = renewed = PASSWORD + " again"
    server.start()
    with server.connect("optuna") as session:
        assert session.execute("SELECT * FROM backed_up").fetchall() == [(7,)]
    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        server.connect("optuna", dbname="mlflow")
    assert PASSWORD not in server.log.read_text()

    charts = variables(render(**INGRESS)["Deployment/wildtally-mlflow"])
    given = {
        **platform.mlflow.variables(),
        **{name: value for name, value in charts.items() if "ALLOWED" in name},
        "MLFLOW_BACKEND_STORE_URI": f"postgresql://mlflow@127.0.0.1:{server.port}/mlflow",
        **dict.fromkeys(["PGPASSWORD", "STEPS_PASSWORD"], renewed),
    }
    with MLflow(tmp_path, free_port(), given) as mlflow:

        def status(password=renewed, **headers):
            url, account = f"{mlflow.url}/api/2.0/mlflow/runs/create", ("wildtally", password)
            sent = {"json": experiment, "auth": account, "headers": headers, "timeout": 30}
            return requests.post(url, **sent).status_code

        assert status(Host="wildtally-mlflow.ecology.svc:5000") == 200
        assert status(Host="mlflow.test", Origin="https://mlflow.test") == 200
        assert status(Host="other.test") == status(Origin="https://other.test") == 403
        assert status(platform.passwords["steps"]) == 401


def test_a_champion_whose_files_were_lost_is_restored(on_platform, tmp_path):
    def mirror(way):
        given = {**os.environ, "BUCKET": "wildtally", "BACKUPS": str(tmp_path)}
        command = [sys.executable, CHART / "files" / "mirror_files.py", way]
        return int(subprocess.check_output(command, env=given).split()[-1])

    promote("restored", add("restored", "regression"))
    assert mirror("backup") > 0
    assert mirror("backup") == 0
    bucket = boto3.resource("s3").Bucket("wildtally")
    lost = [it.delete() for it in bucket.objects.filter(Prefix="mlflow/")]
    with pytest.raises(WildtallyError), fetch("restored"):
        pass

    assert (mirror("backup"), mirror("restore"), mirror("restore")) == (0, len(lost), 0)
    with fetch("restored") as (bundle, _):
        assert bundle.digest() == Bundle.load(STORED / "regression").digest()


def test_an_older_mlflows_database_is_upgraded_with_its_experiments(postgresql):
    import sqlalchemy
    from alembic import command
    from mlflow.store.db import utils
    from mlflow.store.tracking.dbmodels.initial_models import Base

    engine = sqlalchemy.create_engine(postgresql, poolclass=sqlalchemy.NullPool)
    Base.metadata.create_all(engine)
    command.upgrade(utils._get_alembic_config(postgresql), "+10")
    with psycopg.connect(postgresql) as session:
        session.execute("INSERT INTO experiments (name, lifecycle_stage) VALUES ('old', 'active')")
    assert utils._get_schema_version(engine) != utils._get_latest_schema_revision()

    runpy.run_path(CHART / "files" / "serve_mlflow.py")["upgrade"](postgresql)
    assert utils._get_schema_version(engine) == utils._get_latest_schema_revision()
    with psycopg.connect(postgresql) as session:
        assert session.execute("SELECT name FROM experiments").fetchall() == [("old",)]

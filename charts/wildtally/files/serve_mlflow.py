"""Upgrade MLflow's database, set its two accounts, and become the server, given the arguments.

The database's password is in PGPASSWORD, so no URL, file or command line holds it.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    # Its workers take 2 GB, for features that wildtally does not use.
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    # Otherwise the UI's assistant may run a user's commands beside the server's passwords.
    "MLFLOW_ENABLE_ASSISTANT_SANDBOX": "true",
}
# Without the cache, each request spends a quarter of a second on hashing the password.
AUTHENTICATION = """[mlflow]
database_uri = {database}
admin_username = admin
default_permission = READ
auth_cache_ttl_seconds = 60
"""
PATIENCE_S = 600


def patiently(what, attempt, errors):
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return attempt()
        except errors as error:
            if time.monotonic() > deadline:
                sys.exit(f"Cannot reach {what}: {error}")
            print(f"Waiting for {what}: {error}", flush=True)
            time.sleep(2)


def create_bucket(name):
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    def create():
        s3 = boto3.client("s3")
        if name not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket=name)

    patiently("the S3 store", create, (BotoCoreError, ClientError))


def upgrade(database):
    import mlflow.db
    import psycopg

    patiently("PostgreSQL", lambda: psycopg.connect(database).close(), psycopg.OperationalError)
    mlflow.db.commands(["upgrade", database], standalone_mode=False)


def set_accounts(database, steps, steps_password):
    """The passwords follow the Secret, so changing it rotates them and losing it loses nothing."""
    from mlflow.server.auth.sqlalchemy_store import SqlAlchemyStore

    users = SqlAlchemyStore()
    users.init_db(database)
    passwords = {steps: steps_password, "admin": os.environ["MLFLOW_AUTH_ADMIN_PASSWORD"]}
    for name, password in passwords.items():
        write = users.update_user if users.has_user(name) else users.create_user
        write(name, password, is_admin=name == "admin")
    # A schedule carries on a study that a person began under their own account.
    for kind in ("experiment", "registered_model"):
        users.grant_user_permission(steps, kind, "*", "EDIT")


def main():
    database = os.environ["MLFLOW_BACKEND_STORE_URI"]
    authentication = Path(tempfile.gettempdir(), "authentication.ini")
    authentication.write_text(AUTHENTICATION.format(database=database.replace("%", "%%")))
    os.environ.update(SETTINGS, MLFLOW_AUTH_CONFIG_PATH=str(authentication))
    upgrade(database)
    set_accounts(database, os.environ.pop("STEPS_USERNAME"), os.environ.pop("STEPS_PASSWORD"))
    if bucket := os.environ.get("CREATE_BUCKET"):
        create_bucket(bucket)
    server = ["-m", "mlflow", "server", "--app-name", "basic-auth", *sys.argv[1:]]
    os.execv(sys.executable, [sys.executable, *server])


if __name__ == "__main__":
    main()

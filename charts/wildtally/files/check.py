"""`helm test`: with what the steps are given, each service works, and without it each refuses."""

import os
import sys
import uuid
from urllib.parse import urlsplit

import boto3
import psycopg
import requests
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import ClientError

TIMEOUT_S = 30


def mlflow_status(path, *, signed_in):
    account = os.environ["MLFLOW_TRACKING_USERNAME"], os.environ["MLFLOW_TRACKING_PASSWORD"]
    url = f"{os.environ['MLFLOW_TRACKING_URI']}/api/2.0/{path}"
    return requests.get(url, auth=account if signed_in else None, timeout=TIMEOUT_S).status_code


def mlflow_admits_the_steps():
    return mlflow_status("mlflow/experiments/search?max_results=1", signed_in=True) == 200


def mlflow_refuses_strangers():
    return mlflow_status("mlflow/experiments/search?max_results=1", signed_in=False) in (401, 403)


def the_store_keeps_an_object():
    store, s3 = urlsplit(os.environ["WILDTALLY_STORE"]), boto3.client("s3")
    address = {"Bucket": store.netloc, "Key": f"{store.path}/check-{uuid.uuid4()}".lstrip("/")}
    s3.put_object(**address, Body=b"seals", IfNoneMatch="*")
    try:
        return s3.get_object(**address)["Body"].read() == b"seals"
    finally:
        s3.delete_object(**address)


def the_store_refuses_strangers():
    s3 = boto3.client("s3", config=Config(signature_version=UNSIGNED))
    try:
        s3.list_objects_v2(Bucket=urlsplit(os.environ["WILDTALLY_STORE"]).netloc, MaxKeys=1)
    except ClientError as error:
        return error.response["ResponseMetadata"]["HTTPStatusCode"] == 403
    return False


def searches_can_make_tables():
    url = os.environ["WILDTALLY_SEARCH_DATABASE"]
    with psycopg.connect(url, connect_timeout=TIMEOUT_S) as session:
        return session.execute("SELECT has_schema_privilege('public', 'CREATE')").fetchone()[0]


def passes(check):
    try:
        passed, cause = check(), ""
    except Exception as error:
        passed, cause = False, f" ({type(error).__name__}: {error})"
    print(f"{'ok' if passed else 'FAILED'}: {check.__name__.replace('_', ' ')}{cause}", flush=True)
    return passed


if __name__ == "__main__":
    checks = [
        mlflow_admits_the_steps,
        mlflow_refuses_strangers,
        the_store_keeps_an_object,
        the_store_refuses_strangers,
        searches_can_make_tables,
    ]
    results = [passes(check) for check in checks]
    sys.exit(0 if all(results) else 1)

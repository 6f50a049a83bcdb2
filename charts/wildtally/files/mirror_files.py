"""Copy MLflow's files, the models among them, between the store and the backups' volume.

    python3 mirror_files.py backup|restore

Neither way deletes anything, so a store that was lost cannot empty its backup the next night.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import boto3

PREFIX = "mlflow/"
BUCKET, MIRROR = os.environ["BUCKET"], Path(os.environ["BACKUPS"], "files")
s3 = boto3.client("s3")


def stored():
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=PREFIX):
        yield from (it for it in page.get("Contents", []) if not it["Key"].endswith("/"))


def back_up(listed):
    """Whether it was new or had changed."""
    key, changed_at = listed["Key"], int(listed["LastModified"].timestamp())
    if ".." in key.split("/"):
        raise ValueError(f"{key} would lie outside the backup: remove it from the store")
    file, size = MIRROR / key, listed["Size"]
    if file.is_file() and (file.stat().st_size, file.stat().st_mtime) == (size, changed_at):
        return False
    file.parent.mkdir(parents=True, exist_ok=True)
    s3.download_file(BUCKET, key, file)
    os.utime(file, (changed_at, changed_at))
    return True


def restore(key):
    s3.upload_file(MIRROR / key, BUCKET, key)
    return True


def missing():
    if not MIRROR.is_dir():
        sys.exit(f"There is no {MIRROR}: no backup has held files yet.")
    with suppress(s3.exceptions.BucketAlreadyExists, s3.exceptions.BucketAlreadyOwnedByYou):
        s3.create_bucket(Bucket=BUCKET)
    kept = {str(file.relative_to(MIRROR)) for file in MIRROR.rglob("*") if file.is_file()}
    return kept - {listed["Key"] for listed in stored()}


if __name__ == "__main__":
    copy, find = {"backup": (back_up, stored), "restore": (restore, missing)}[sys.argv[1]]
    with ThreadPoolExecutor(4) as pool:
        # Each is tried before any fault is raised.
        copies = [pool.submit(copy, one) for one in find()]
    print(f"Files copied: {sum(one.result() for one in copies)}")

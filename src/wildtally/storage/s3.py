"""Calls to S3. The endpoint, region and keys are the usual ``AWS_*`` settings."""

import errno
import functools
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, TypeVar

from wildtally.errors import StoreError
from wildtally.storage.retry import with_retries

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

# Requests in flight. They wait on the network, so there are more than cores.
CONCURRENCY = 32
_PASSING = ("RequestTimeout", "SlowDown", "ConditionalRequestConflict", "TooManyRequests")
# A header that cannot be sent is quoted in the error, which would end up in logs and tags.
_IN_HEADERS = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN")
_ARCHIVED = "The object is archived, and must be restored before it can be read"
_making = threading.Lock()

T = TypeVar("T")


class ArchivedError(PermissionError):
    """An object is in cold storage. Like a file that may not be read, it costs only its image."""


def call(subject: object, request: Callable[["S3Client"], T]) -> T:
    """Make a request about `subject`, again and again through an outage.

    A missing object is a FileNotFoundError, and a condition that is not met a FileExistsError.
    """
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

    try:
        return with_retries("S3", lambda: request(client()), _is_outage)
    except ClientError as error:
        code, status = error.response["Error"].get("Code"), _status(error)
        if status == HTTPStatus.NOT_FOUND and code != "NoSuchBucket":
            raise FileNotFoundError(errno.ENOENT, "No such object", str(subject)) from None
        if status == HTTPStatus.PRECONDITION_FAILED:
            raise FileExistsError(errno.EEXIST, "The object has changed", str(subject)) from None
        if code == "InvalidObjectState":
            raise ArchivedError(errno.EACCES, _ARCHIVED, str(subject)) from None
        cure = ": check the AWS keys and what they may do" if status == HTTPStatus.FORBIDDEN else ""
        said = error.response["Error"].get("Message") or code
        raise StoreError(f"S3 refuses {subject} ({said}){cure}") from None
    except NoCredentialsError:
        raise StoreError(
            f"there are no keys for {subject}: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or AWS_NO_SIGN_REQUEST=YES for a public bucket"
        ) from None
    except BotoCoreError as error:
        raise StoreError(f"cannot reach {subject}: {error}") from None


@dataclass(frozen=True, repr=False)
class Access:
    """What boto3 made of the environment, profiles and the like, for GDAL to use too."""

    endpoint: str
    region: str
    addressing: str
    ca_bundle: str
    access_key: str = ""
    secret_key: str = ""
    token: str = ""


def client() -> "S3Client":
    return _connection()[1]


def access() -> Access:
    """Keys that expire are renewed, so ask again for each use."""
    session, made = _connection()
    style = (getattr(made.meta.config, "s3", None) or {}).get("addressing_style", "auto")
    region = made.meta.region_name.replace("aws-global", "us-east-1")
    where = made.meta.endpoint_url, region, style, session.get_config_variable("ca_bundle") or ""
    if is_anonymous():
        return Access(*where)
    keys = call("the keys", lambda _: session.get_credentials().get_frozen_credentials())
    return Access(*where, keys.access_key, keys.secret_key, keys.token or "")


def _connection() -> tuple[Any, "S3Client"]:
    """One for each process and settings: connections must not be shared with a fork."""
    names = ("ENDPOINT_URL", "ACCESS_KEY_ID", "PROFILE", "REGION")
    with _making:
        return _connect(os.getpid(), tuple(os.environ.get(f"AWS_{name}") for name in names))


def is_anonymous() -> bool:
    """As GDAL has it."""
    return os.environ.get("AWS_NO_SIGN_REQUEST", "").upper() in ("YES", "TRUE", "ON", "1")


@functools.lru_cache(maxsize=1)
def _connect(*_: object) -> tuple[Any, "S3Client"]:
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    for name in _IN_HEADERS:
        if {"\r", "\n"} & set(os.environ.get(name, "")):
            raise StoreError(f"{name} holds a line break, perhaps at its end: take that out")
    config = Config(
        # AWS's other tools heed this before AWS_DEFAULT_REGION, which is all that boto3 reads.
        region_name=os.environ.get("AWS_REGION") or None,
        # botocore's own retries run out within seconds, and do not cover a body that breaks off.
        retries={"total_max_attempts": 1},
        connect_timeout=10,
        max_pool_connections=2 * CONCURRENCY,
        signature_version=UNSIGNED if is_anonymous() else None,
        # Many stores other than Amazon's refuse its newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    session = Session()
    try:
        return session, boto3.Session(botocore_session=session).client("s3", config=config)
    except ValueError as error:
        if isinstance(error, BotoCoreError):
            raise
        raise StoreError("AWS_ENDPOINT_URL should look like https://s3.example.org") from None


def _is_outage(error: BaseException) -> bool:
    from botocore import exceptions

    if isinstance(error, exceptions.ClientError):
        status, code = _status(error), error.response["Error"].get("Code")
        return (status >= 500 and status != HTTPStatus.NOT_IMPLEMENTED) or code in _PASSING
    lost = exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError
    return isinstance(error, lost) and not isinstance(error, exceptions.SSLError)


def _status(error: Exception) -> int:
    return int(getattr(error, "response")["ResponseMetadata"]["HTTPStatusCode"])  # noqa: B009

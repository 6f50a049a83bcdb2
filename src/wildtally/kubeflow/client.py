"""Kubeflow Pipelines' REST API. `kfp.Client` would also read kubeconfigs, and probe on its own."""

import json
import re
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any

import requests

from wildtally.errors import WildtallyError
from wildtally.kubeflow.cluster import TOKEN_VARIABLE, Cluster
from wildtally.storage.retry import with_retries

# How long a request whose reply was lost may take to show its effect.
SETTLING_S = 15.0
_TIMEOUT_S = (10, 60)
_PAGE_SIZE = 100
_NO_REPLY = 0
_AWAY = (_NO_REPLY, 429, 502, 503, 504)
# Kubeflow answers 500 while its database is away, but also to some things that it will never do.
_UNSURE = (*_AWAY, 500)
_NOT_KUBEFLOW = "give the address of Kubeflow Pipelines, which ends in /pipeline on a full Kubeflow"
_SIGN_IN = f"give a token with --token-file or {TOKEN_VARIABLE}"

Json = dict[str, Any]


class KubeflowError(WildtallyError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
        self.is_in_doubt = status in _UNSURE


class Api:
    """Making one checks that Kubeflow is there."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.scope = {"namespace": cluster.namespace} if cluster.namespace else {}
        if (health := self.find("healthz")) is None:
            raise WildtallyError(f"{cluster.root} has no Kubeflow API: {_NOT_KUBEFLOW}")
        named = re.match(r"v?(\d+)\.(\d+)", health.get("tag_name", ""))
        self.version = (int(named[1]), int(named[2])) if named else (0, 0)
        self.has_many_users = bool(health.get("multi_user"))
        if self.has_many_users and not cluster.namespace:
            raise WildtallyError(f"{cluster.root} has many users: give yours with --namespace")

    def call(self, method: str, path: str, **query: str) -> Json:
        """For requests that are safe to repeat."""
        return _with_retries(lambda: self._send(method, path, params=query), _UNSURE)

    def find(self, path: str, *, method: str = "GET", **query: str) -> Json | None:
        """None if there is no such thing."""
        try:
            return self.call(method, path, **query)
        except KubeflowError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def each(self, path: str, field: str, **query: str) -> Iterator[Json]:
        query["page_size"] = str(_PAGE_SIZE)
        while True:
            page = self.call("GET", path, **query)
            yield from page.get(field) or []
            if not (token := page.get("next_page_token")):
                return
            query["page_token"] = token

    def named(self, path: str, name: str, **query: str) -> Json | None:
        return next(self.each(path, path, **where("display_name", name), **query), None)

    def create(self, path: str, look: Callable[[], Json | None], **request: Any) -> Json:
        """The API has no idempotency key, so we `look` for the thing before we ask again."""

        def attempt() -> Json:
            try:
                return self._send("POST", path, **request)
            except KubeflowError as error:
                may_exist = error.is_in_doubt or error.status == HTTPStatus.CONFLICT
                if may_exist and (found := _once_settled(look)):
                    return found
                raise

        return _with_retries(attempt, _AWAY)

    def _send(self, method: str, path: str, **request: Any) -> Json:
        root, token = self.cluster.root, self.cluster.token()

        def sign(prepared: requests.PreparedRequest) -> requests.PreparedRequest:
            """Without this, requests would send what ~/.netrc holds."""
            if token:
                prepared.headers["Authorization"] = f"Bearer {token}"
            return prepared

        try:
            reply = requests.request(
                method,
                f"{root}/apis/v2beta1/{path}",
                auth=sign,
                allow_redirects=False,
                timeout=_TIMEOUT_S,
                **request,
            )
        except requests.exceptions.SSLError as error:
            raise WildtallyError(
                f"no secure connection to {root} ({_root_cause(error)}). If a private authority "
                "signed its certificate, name that authority's file in REQUESTS_CA_BUNDLE"
            ) from None
        except requests.RequestException as error:
            message = f"cannot reach Kubeflow at {root}: {_root_cause(error)}"
            raise KubeflowError(message, _NO_REPLY) from None
        if reply.status_code == HTTPStatus.OK and (body := _body(reply)) is not None:
            return body
        said = _refusal(reply)
        said = said.replace(token, "***") if token else said
        raise KubeflowError(f"{root} {said}", reply.status_code)


def where(key: str, value: str) -> dict[str, str]:
    predicate = {"operation": "EQUALS", "key": key, "string_value": value}
    return {"filter": json.dumps({"predicates": [predicate]})}


def _with_retries(call: Callable[[], Json], statuses: tuple[int, ...]) -> Json:
    return with_retries(
        "Kubeflow", call, lambda e: isinstance(e, KubeflowError) and e.status in statuses
    )


def _once_settled(look: Callable[[], Json | None]) -> Json | None:
    deadline = time.monotonic() + SETTLING_S
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(SETTLING_S / 10)
    return found


def _body(reply: requests.Response) -> Json | None:
    try:
        body = reply.json()
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


def _refusal(reply: requests.Response) -> str:
    status, body = reply.status_code, _body(reply) or {}
    if reply.is_redirect:
        target = reply.headers["Location"].partition("?")[0]
        return f"redirects to {target}: use that address, or if it is to sign in, {_SIGN_IN}"
    if status == HTTPStatus.OK:
        return f"answers with a page and not as Kubeflow's API does: {_NOT_KUBEFLOW}"
    said = body.get("message") or body.get("error_message") or reply.reason
    cure = {401: f". Please {_SIGN_IN}", 403: ". Check --namespace, and what the token may do"}
    return f"answers {status}: {said}{cure.get(status, '')}"


def _root_cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error)


EXPERIMENT = "wildtally"


def experiment_id(api: Api) -> str:
    def look() -> Json | None:
        return api.named("experiments", EXPERIMENT, **api.scope)

    body = {"display_name": EXPERIMENT, **api.scope}
    found = look() or api.create("experiments", look, json=body)
    if found.get("storage_state") == "ARCHIVED":
        raise WildtallyError(
            f"Kubeflow's experiment {EXPERIMENT!r} is archived: restore it in Kubeflow's UI"
        )
    return str(found["experiment_id"])

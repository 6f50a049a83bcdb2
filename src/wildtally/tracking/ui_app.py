"""MLflow's web application, behind the secret in the link that `wildtally ui` prints.

Any user of a machine can reach its loopback, and MLflow's API can move the champion.
"""

import os
from secrets import compare_digest

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wildtally.tracking.server import SECRET_VARIABLE

_REFUSAL = "Open the whole link that wildtally printed when it last started, with its token."


def behind_secret(app: ASGIApp, secret: str) -> ASGIApp:
    """The link's token is answered with a cookie, which the page's own requests then carry."""

    def is_right(given: str) -> bool:
        return compare_digest(given.encode(), secret.encode())

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await app(scope, receive, send)
        # A browser shares a host's cookies among its ports.
        request, name = HTTPConnection(scope), f"wildtally-{scope['server'][1]}"

        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                cookie = f"{name}={secret}; Path=/; HttpOnly; SameSite=Strict"
                message["headers"] = [*message.get("headers", ()), (b"set-cookie", cookie.encode())]
            await send(message)

        if is_right(request.query_params.get("token", "")):
            return await app(scope, receive, send_with_cookie)
        answer = (
            app if is_right(request.cookies.get(name, "")) else PlainTextResponse(_REFUSAL, 401)
        )
        return await answer(scope, receive, send)

    return guarded


def create_app() -> ASGIApp:
    from mlflow.server.fastapi_app import create_fastapi_app

    return behind_secret(create_fastapi_app(), os.environ.pop(SECRET_VARIABLE))

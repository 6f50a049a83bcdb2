import asyncio

import pytest
from starlette.responses import PlainTextResponse

from wildtally.tracking.ui_app import behind_secret


def ask(query="", cookie=""):
    """The status and headers of the answer."""
    sent = []

    async def send(message):
        sent.append(message)

    scope = {
        "type": "http",
        "server": ("127.0.0.1", 5000),
        "query_string": query.encode(),
        "headers": [(b"cookie", cookie.encode())],
    }
    asyncio.run(behind_secret(PlainTextResponse("runs"), "hush")(scope, None, send))
    return sent[0]["status"], dict(sent[0]["headers"])


def test_the_link_gives_a_cookie_that_opens_the_rest():
    status, headers = ask("token=hush")
    cookie, *limits = headers[b"set-cookie"].decode().split("; ")
    assert (status, ask(cookie=cookie)[0]) == (200, 200)
    assert {"HttpOnly", "SameSite=Strict"} <= set(limits)


@pytest.mark.parametrize(
    "given", [{}, {"query": "token="}, {"query": "token=hus%C3%A9"}, {"cookie": "wildtally-5000=x"}]
)
def test_without_the_secret_nothing_is_answered(given):
    status, headers = ask(**given)
    assert status == 401
    assert b"set-cookie" not in headers

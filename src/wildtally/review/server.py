"""The page's web server: on loopback, behind the secret in its link."""

import functools
import secrets
import socket
import threading
import webbrowser
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI, Response
from nicegui import ui
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wildtally.errors import WildtallyError, explain
from wildtally.progress import note
from wildtally.review.jobs import Job
from wildtally.review.page import TILES, Page
from wildtally.review.session import Session
from wildtally.tracking.ui_app import behind_secret

_LOOPBACK = "127.0.0.1"
# Vue compiles its templates in the browser, and NiceGUI's page has scripts and styles inline.
_POLICY = b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data:; frame-ancestors 'none'"
_ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E"
    "%3Ccircle cx='8' cy='8' r='5.5' fill='none' stroke='%23e0a800' stroke-width='3'/%3E%3C/svg%3E"
)
_serving = threading.Lock()


def serve(job: Job, *, browser: bool = True, port: int | None = None) -> None:
    """Show the job until interrupted. With no `port`, any free one is taken."""
    if not _serving.acquire(blocking=False):
        raise WildtallyError("this process already serves a page: stop that one first")
    with ExitStack() as held:
        held.callback(_serving.release)
        listener = held.enter_context(_listening(port))
        app, secret = _application(), secrets.token_urlsafe()
        app.state.session, app.state.secret = held.enter_context(closing(Session(job))), secret
        app.state.session.warm_up()
        link = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={secret}"
        note(f"Every click is saved at once. Ctrl-C stops the page. Open {link}")
        if browser:
            _open(link, Path(held.enter_context(TemporaryDirectory())))
        _run(_for_its_own_page(behind_secret(app, secret)), listener)


def _open(link: str, private: Path) -> None:
    """By way of a file, since every user of the machine can read a program's arguments."""
    (file := private / "wildtally.html").write_text(
        f'<meta http-equiv="refresh" content="0; url={link}">'
    )
    threading.Thread(target=webbrowser.open, args=[file.as_uri()], daemon=True).start()


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port or 0))
    except (OSError, OverflowError) as error:
        raise WildtallyError(f"cannot listen on port {port} ({error}): choose another") from None


def _run(app: ASGIApp, listener: socket.socket) -> None:
    """On a thread of its own, since a notebook's main thread already has an event loop."""
    settings = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)
    server, stopped = uvicorn.Server(settings), threading.Event()

    def run() -> None:
        try:
            server.run([listener])
        finally:
            stopped.set()

    threading.Thread(target=run, daemon=True).start()
    with suppress(KeyboardInterrupt):
        stopped.wait()
    server.should_exit = True
    stopped.wait()


@functools.cache
def _application() -> FastAPI:
    """NiceGUI keeps one for the life of a process."""
    app = FastAPI(openapi_url=None)

    @app.get(TILES + "/{name}/{level}/{col}/{row}")
    def tile(name: str, level: int, col: int, row: int, heat: bool = False) -> Response:
        try:
            pyramid = app.state.session.pyramid(name)
            is_final = pyramid and pyramid.share_read == 1
            content = pyramid and pyramid.tile(level, col, row, heat=heat)
        except (WildtallyError, OSError) as error:
            return PlainTextResponse(explain(error), 422)
        if not content:
            return PlainTextResponse("There is no such tile.", 404)
        keep = "private, max-age=3600" if is_final and pyramid.share_read == 1 else "no-store"
        return Response(content, media_type="image/jpeg", headers={"Cache-Control": keep})

    @ui.page("/")
    def page(image: str = "") -> None:
        Page(app.state.session, image, app.state.secret)

    ui.run_with(
        app,
        title="wildtally",
        favicon=_ICON,
        dark=True,
        tailwind=False,
        binding_refresh_interval=None,
        gzip_middleware_factory=None,
        # It also sets how long a busy server may stall before the page stops taking clicks.
        reconnect_timeout=30,
        show_welcome_message=False,
    )
    return app


def _for_its_own_page(app: ASGIApp) -> ASGIApp:
    """A browser sends the cookie with the requests of a page on any other port of this machine."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await app(scope, receive, send)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                policies = [(b"content-security-policy", _POLICY)]
                policies += [(b"cross-origin-resource-policy", b"same-origin")]
                message["headers"] = [*message.get("headers", ()), *policies]
            await send(message)

        headers = Headers(scope=scope)
        own = f"http://{headers.get('host')}"
        if headers.get("origin", own) != own:
            return await PlainTextResponse("Other pages are refused.", 403)(scope, receive, send)
        return await app(scope, receive, send_with_policy)

    return guarded

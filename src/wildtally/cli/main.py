"""The `wildtally` command. Commands import the library when they run, so that help is quick."""

import io
import signal
import sys
from typing import Annotated

import typer

from wildtally import __version__
from wildtally.cli import audits, counting, files, models, scoring, seasons, training, trends
from wildtally.errors import WildtallyError, explain
from wildtally.storage.processes import collect_less
from wildtally.system import require_posix, restart_in_utf8

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (files, training, counting, audits, seasons, trends, scoring, models):
    app.add_typer(commands.app)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Wildlife counts from aerial, satellite and microscope imagery. Start with `demo`."""
    from wildtally.cli.display import showing_progress
    from wildtally.kubeflow.local import close_abandoned

    context.with_resource(showing_progress())
    close_abandoned()


def main() -> None:
    restart_in_utf8()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON is UTF-8, and another encoding lacks the signs that the results are written with.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    collect_less()
    # So that a plain kill tidies up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        require_posix()
        app()
    except (WildtallyError, OSError) as error:
        from wildtally.cli.display import say_error

        say_error(explain(error))
        sys.exit(1)

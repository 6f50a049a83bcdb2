"""The registry, and MLflow's UI."""

from typing import Annotated

import typer

import wildtally
from wildtally.cli.display import say, say_json, say_table
from wildtally.cli.options import AsJson
from wildtally.tracking.server import PORT

app, models = typer.Typer(), typer.Typer(no_args_is_help=True)
app.add_typer(models, name="models", help="List, promote and roll back registered models.")

Name = Annotated[str, typer.Argument(help="The registered model, named after its study.")]


@models.command("list")
def list_versions(
    name: Annotated[str | None, typer.Argument(help="Only this model.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show each version, and why it was or was not promoted."""
    versions = wildtally.list_models(name)
    if as_json:
        return say_json([version.as_dict() for version in versions])
    if not versions:
        return say(
            "No model has been trained yet: start with `wildtally demo` or `wildtally train`"
        )
    rows = [
        (
            v.name,
            v.version,
            "champion" if v.champion else "rolled back" * v.rolled_back,
            v.created[:10],
            v.reason,
        )
        for v in versions
    ]
    return say_table(["name", "version", "standing", "created", "reason"], rows)


@models.command()
def promote(name: Name, version: int) -> None:
    """Make a version the champion, whatever the gate said."""
    say(f"{wildtally.promote(name, version).uri} is the champion")


@models.command()
def rollback(name: Name) -> None:
    """Go back to the champion before this one."""
    say(f"{wildtally.rollback(name).uri} is the champion again")


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = PORT) -> None:
    """Open the runs and models in MLflow's UI."""
    wildtally.ui(port=port)

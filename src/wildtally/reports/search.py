"""The part of a report that says what a search tried, and what came of it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from wildtally.reports import figures
from wildtally.reports.page import (
    UNDEFINED,
    Block,
    Figure,
    Section,
    Table,
    Text,
    counted,
    short_name,
    shown,
)
from wildtally.study.search import OWN_TRIAL

_LISTED = 20


def search_section(
    trials: pd.DataFrame, importance: Mapping[str, float], *, error_name: str, shortened: bool
) -> Section:
    """`trials` has the winner first. Its columns are those of a search's records, and settings."""
    blocks: list[Block] = [Text(text=_summary(trials, shortened)), _errors(trials, error_name)]
    if importance:
        blocks.append(_importance(importance))
    blocks.append(_listing(trials))
    for why, failed in trials[trials["state"] == "failed"].groupby("failure"):
        numbers = ", ".join(map(str, failed["number"]))
        blocks.append(Text(text=f"Trial{'s' * (len(failed) > 1)} {numbers} failed: {why}"))
    return Section(title="Search", blocks=blocks)


def _summary(trials: pd.DataFrame, shortened: bool) -> str:
    winner, own = trials.iloc[0], trials.set_index("number").loc[OWN_TRIAL]
    states = trials["state"].value_counts()
    tally = ", ".join(
        f"{states[it]} {it}" for it in ("finished", "pruned", "failed") if it in states
    )
    text = (
        f"{counted(len(trials), 'trial')} ({tally}) took {trials['seconds'].sum() / 60:.1f} "
        f"minutes of training{', each on a shortened schedule' * shortened}. "
    )
    if winner["number"] == OWN_TRIAL:
        return f"{text}None did better than the study's own settings, so those were kept."
    against = f"gave {own['error']:.3f}" if own["state"] == "finished" else "failed"
    return (
        f"{text}Trial {winner['number']} won, with a validation error of {winner['error']:.3f} "
        f"where the study's own settings {against}, and was then trained in full. Part of any "
        "winner's lead is luck. The test figures, which had no say in the choice, are free of it."
    )


@figures.house_style()
def _errors(trials: pd.DataFrame, error_name: str) -> Figure:
    canvas, (history, speed) = figures.panels(2, columns=2, row_height_in=3.5)
    finished = trials[trials["state"] == "finished"].sort_values("number")
    numbers, best = finished["number"].tolist(), finished["error"].cummin().tolist()
    line: dict[str, Any] = {"where": "post", "color": figures.BLUE, "linewidth": 1}
    history.step([*numbers, trials["number"].max()], [*best, best[-1]], **line)
    # A wild trial would otherwise flatten all the others.
    top = max(finished["error"].min() * 4, trials["error"].median() * 2) or 1
    errors = trials.assign(error=trials["error"].clip(upper=top))
    for axes, column in [(history, "number"), (speed, "count_mpx_per_s")]:
        _mark(axes, errors, column)
        axes.set_ylim(0, 1.08 * errors["error"].max() or 1)
    history.set(title="History", xlabel="Trial", ylabel=error_name)
    history.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    speed.set(title="Error against counting speed", xlabel="Megapixels counted a second")
    speed.set_xlim(0, 1.1 * trials["count_mpx_per_s"].max())
    canvas.legend(*speed.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    caption = (
        "Errors are on the validation images, and lower is better. The line follows the best "
        "trial so far. A pruned trial is drawn where it was stopped, and might have gone lower. "
        "Speeds are rough, and are those of the worker's hardware."
    )
    if trials["error"].max() > top:
        caption += f" Errors above {top:.3g} are drawn at that height."
    return figures.to_figure(canvas, "Search trials", caption)


def _mark(axes: Axes, trials: pd.DataFrame, column: str) -> None:
    finished = trials[trials["state"] == "finished"]
    for label, rows, marker, colour, fill, size in [
        ("Pruned", trials[trials["state"] == "pruned"], "o", figures.GREY, "none", 5),
        ("Finished", finished, "o", figures.BLUE, figures.BLUE, 5),
        (
            "The study's own settings",
            finished[finished["number"] == OWN_TRIAL],
            "s",
            figures.INK,
            "none",
            11,
        ),
        ("Winner", finished[:1], "*", figures.ORANGE, figures.ORANGE, 12),
    ]:
        if len(rows):
            style: dict[str, Any] = {
                "color": colour,
                "mfc": fill,
                "markersize": size,
                "label": label,
            }
            axes.plot(rows[column], rows["error"], marker, clip_on=False, **style)


@figures.house_style()
def _importance(importance: Mapping[str, float]) -> Figure:
    canvas, (axes,) = figures.panels(1, columns=1, row_height_in=0.8 + 0.28 * len(importance))
    axes.barh(range(len(importance)), list(importance.values()), height=0.6, color=figures.BLUE)
    figures.name_rows(axes, list(map(_title, importance)))
    axes.set_title("Which settings mattered")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(axis="y", visible=False)
    caption = (
        "Each setting's share in what sets the best quarter of the trials apart from the rest, "
        "within the ranges that were searched. With a few dozen trials this is only a hint."
    )
    return figures.to_figure(canvas, "Importance of settings", caption)


def _listing(trials: pd.DataFrame) -> Table:
    listed = trials[(trials.index < _LISTED) | (trials["number"] == OWN_TRIAL)]
    rows = [
        [
            f"{trial.number}{' (own)' * (trial.number == OWN_TRIAL)}",
            trial.state,
            str(trial.epochs),
            UNDEFINED if trial.state == "failed" else f"{trial.error:.3f}",
            *map(shown, trial.settings.values()),
        ]
        for trial in listed.itertuples()
    ]
    names = map(_title, trials["settings"][0])
    caption = "The trials, best first" if len(listed) == len(trials) else "The best trials"
    return Table(caption=caption, columns=["Trial", "State", "Epochs", "Error", *names], rows=rows)


def _title(setting: str) -> str:
    return short_name(setting).replace("_", " ").capitalize()

"""What validation found, as parts of a report."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from wildtally.datasets.validation import Validation
from wildtally.reports.page import (
    Block,
    Headline,
    Report,
    Section,
    Table,
    Text,
    counted,
    named,
    report_file,
)
from wildtally.reports.passed_over import passed_over_blocks
from wildtally.storage.workspace import VALIDATION_REPORT

_MOST_SHOWN = 500
_MOST_PRINTED = 5

VALIDATION_FILE = report_file("validation", VALIDATION_REPORT, title_ending=": validation")


def validation_report(name: str, validation: Validation) -> Report:
    dataset, errors = validation.dataset, validation.errors
    title = f"{name}: validation"
    table = passed_over_blocks(validation.passed_over, "`validate --json`")
    passed_over = [Section(title="Passed over", blocks=table)] if table else []
    if not dataset:
        return Report(
            title=title,
            subtitle="Nothing is trained until these are put right.",
            headlines=[Headline(label="Errors", value=f"{len(errors):,}")],
            sections=[Section(title="Errors", blocks=messages("error", errors)), *passed_over],
        )
    images = dataset.images
    figures = {
        "Errors": 0,
        "Warnings": len(dataset.warnings),
        "Labelled images": len(images),
        "Animals": images["count"].sum(),
    }
    blocks = [
        Text(text=f"Bands: {', '.join(dataset.bands)}. Classes: {', '.join(dataset.classes)}."),
        tally_table("Labelled images by site", images, "site"),
        *messages("warning", dataset.warnings),
    ]
    return Report(
        title=title,
        subtitle="The study is ready to train on.",
        headlines=[Headline(label=label, value=f"{n:,.0f}") for label, n in figures.items()],
        sections=[Section(title="Data", blocks=blocks), *passed_over],
    )


def tally_table(caption: str, samples: pd.DataFrame, by: str, *, unit: str = "Images") -> Table:
    rows = [
        [named(name), *(f"{n:,.0f}" for n in (len(part), (c == 0).sum(), c.sum(), c.max()))]
        for name, part in samples.groupby(by, observed=True)
        for c in [part["count"]]
    ]
    columns = [by.capitalize(), unit, "Empty", "Animals", "Highest count"]
    return Table(caption=caption, columns=columns, rows=rows)


def abridged(texts: Sequence[str], report: Path | str) -> list[str]:
    """As many findings as a terminal should show, and where the others are."""
    shown, others = list(texts[:_MOST_PRINTED]), len(texts) - _MOST_PRINTED
    return [*shown, f"{others:,} more are in {report}"] if others > 0 else shown


def messages(noun: str, texts: Sequence[str]) -> list[Block]:
    caption = counted(len(texts), noun)
    if len(texts) > _MOST_SHOWN:
        caption += f", of which these are the first {_MOST_SHOWN}"
    rows = [[text] for text in texts[:_MOST_SHOWN]]
    return [Table(caption=caption, columns=[noun.capitalize()], rows=rows)] if texts else []

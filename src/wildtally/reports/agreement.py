"""How far observers agree: Tables 1 to 3 and Figure 3 of Bowler et al. (2020)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from wildtally.evaluation.bootstrap import Floats
from wildtally.evaluation.metrics import match_rates
from wildtally.labels.consensus import cluster, majority_of
from wildtally.labels.matching import hits_by_score
from wildtally.reports.figures import BLUE, ORANGE, house_style, panels, to_figure
from wildtally.reports.page import Figure, Headline, Report, Section, Table, Text
from wildtally.results import Record


@dataclass(frozen=True)
class Agreement(Record):
    counts: dict[str, int]
    pairwise_f1: Floats
    """Observer by observer, with NaN on the diagonal."""
    against_consensus_f1: Floats
    """Observer by k − 1, against the animals that at least k observers marked."""
    consensus_counts: list[int]

    @classmethod
    def measure(
        cls, points: Mapping[str, pd.DataFrame], radius: float, *, axes: Sequence[str] = "xy"
    ) -> "Agreement":
        """From the points of two or more observers of the same ground."""
        own = [rows[[*axes]].to_numpy(np.float64) for rows in points.values()]
        pairwise = np.full((len(own), len(own)), np.nan)
        for a, b in combinations(range(len(own)), 2):
            pairwise[a, b] = pairwise[b, a] = _f1(own[a], own[b], radius)
        clicks = pd.concat(rows.assign(observer=name) for name, rows in points.items())
        animals = cluster(clicks.assign(**{"class": ""}), radius, axes=axes)
        agreed = [animals[animals["votes"] > k][[*axes]].to_numpy() for k in range(len(own))]
        return cls(
            counts={name: len(rows) for name, rows in points.items()},
            pairwise_f1=pairwise,
            against_consensus_f1=np.array([[_f1(t, xy, radius) for t in agreed] for xy in own]),
            consensus_counts=[len(truth) for truth in agreed],
        )

    def as_dict(self) -> dict[str, Any]:
        counts, names = np.array(list(self.counts.values())), list(self.counts)
        pairs = dict(zip(names, self.pairwise_f1.tolist(), strict=True))
        return {
            "counts": self.counts,
            "mean_count": float(counts.mean()),
            "std_count": float(counts.std(ddof=1)),
            "mean_pairwise_f1": float(np.nanmean(self.pairwise_f1)),
            "pairwise_f1": {
                name: {other: f1 for other, f1 in zip(names, row, strict=True) if other != name}
                for name, row in pairs.items()
            },
            "consensus_f1": np.nanmean(self.against_consensus_f1, axis=0).tolist(),
            "consensus_f1_by_observer": dict(
                zip(names, self.against_consensus_f1.tolist(), strict=True)
            ),
            "consensus_counts": self.consensus_counts,
        }

    def tables(self) -> list[Table]:
        summary, names = self.as_dict(), list(self.counts)
        mean, std = summary["mean_count"], summary["std_count"]
        spread = [f"{int(mean + 0.5)} ± {std:.0f}", f"{std / mean:.0%}"]
        return [
            Table(
                caption="Total counts",
                columns=["", *names, "mean ± std", "deviation"],
                rows=[["count", *map(str, self.counts.values()), *spread]],
            ),
            Table(
                caption=f"F1 between observers (mean {summary['mean_pairwise_f1']:.2f})",
                columns=["observer", *names],
                rows=_with_means(names, self.pairwise_f1),
            ),
            Table(
                caption="F1 of each observer against each consensus",
                columns=["observer", *self._consensus_names()],
                rows=[
                    *_with_means(names, self.against_consensus_f1),
                    ["animals", *map(str, self.consensus_counts)],
                ],
            ),
        ]

    def report(self, *, subtitle: str) -> Report:
        counts, pairwise, consensus = self.tables()
        union, n = self.consensus_counts[0], len(self.counts)
        needed = majority_of(n)
        majority = self.consensus_counts[needed - 1]
        return Report(
            title="Agreement between observers",
            subtitle=subtitle,
            headlines=[
                Headline(
                    label="Mean F1 between observers",
                    value=f"{self.as_dict()['mean_pairwise_f1']:.2f}",
                    detail=f"pairs range from {np.nanmin(self.pairwise_f1):.2f} "
                    f"to {np.nanmax(self.pairwise_f1):.2f}",
                ),
                Headline(
                    label="Counts",
                    value=f"{min(self.counts.values()):,} to {max(self.counts.values()):,}",
                    detail=f"{n} observers",
                ),
                Headline(
                    label="Majority count",
                    value=f"{majority:,}",
                    detail=f"marked by at least {needed}; {union:,} by anyone",
                ),
            ],
            sections=[
                Section(title="Counts", blocks=[counts]),
                Section(title="Pairs of observers", blocks=[Text(text=_ABOUT_PAIRS), pairwise]),
                Section(
                    title="Consensus",
                    blocks=[Text(text=_ABOUT_CONSENSUS), consensus, self._plot()],
                ),
            ],
        )

    def _consensus_names(self) -> list[str]:
        return ["union", *(f"≥ {k}" for k in range(2, len(self.counts))), "intersection"]

    @house_style()
    def _plot(self) -> Figure:
        canvas, (axes,) = panels(1, columns=1, row_height_in=3.4)
        votes = np.arange(1, len(self.counts) + 1)
        shares = np.divide(self.consensus_counts, self.consensus_counts[0])
        colours = [ORANGE if k == majority_of(len(votes)) else BLUE for k in votes]
        bars = axes.bar(votes, 100 * shares, width=0.6, color=colours)
        axes.bar_label(bars, [f"{share:.0%}" for share in shares], padding=3)
        axes.set(xticks=votes, ylim=(0, 110), ylabel="% of all animals marked")
        axes.set_xlabel("marked by at least this many observers")
        axes.grid(axis="x", visible=False)
        caption = "A steep fall means many doubtful animals. The majority is in orange."
        return to_figure(canvas, "agreement", caption)


_ABOUT_PAIRS = (
    "Equal totals can hide different animals. F1 is the share of two observers' points that pair "
    "up, one to one, within the radius."
)
_ABOUT_CONSENSUS = (
    "Clicks are gathered into animals, with one vote for each observer. Each observer has a vote "
    "in the consensus that scores them, so these figures run higher than those between pairs."
)


def _f1(truth: Floats, predicted: Floats, radius: float) -> float:
    # As many as `match` finds, without the work of choosing the nearest partners.
    found = int(hits_by_score(truth, predicted, np.ones(len(predicted)), radius).sum())
    return float(match_rates(found, len(predicted), len(truth))["f1"])


def _with_means(names: Iterable[str], f1: Floats) -> list[list[str]]:
    rows = zip([*names, "mean"], [*f1, np.nanmean(f1, axis=0)], strict=True)
    return [[name, *("–" if np.isnan(x) else f"{x:.2f}" for x in row)] for name, row in rows]

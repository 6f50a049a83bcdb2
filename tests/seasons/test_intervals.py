"""Audits in the series."""

import numpy as np
import pandas as pd
import pytest

from wildtally import audit_estimate, audit_plan
from wildtally.recounts.intervals import Doubt, Estimate, Interval, Unseen
from wildtally.seasons.totals import max_interval

LIMITS = ("total", "low", "high")


def audit(archive, flight, recount="4"):
    folder = archive.out / archive.rows("survey-totals.csv")[flight]["counts"]
    sheet = audit_plan(folder, n=2, seed=1)["sheet"]
    pd.read_csv(sheet).assign(count=recount).to_csv(sheet, index=False)
    return folder


def audited(row):
    return [float(row[f"audited_{name}"]) for name in LIMITS if row[f"audited_{name}"]]


def test_an_audit_gives_its_interval_and_is_estimated_again_after_a_promotion(
    archive, tiny_model, monkeypatch
):
    # The photos are the tiny models' own, and a model that trained on recounts is not asked.
    monkeypatch.setattr("wildtally.counting.folder.sorted", lambda _: [], raising=False)
    archive.run()
    planned = audit(archive, "2023/bay/a")
    archive.run()
    first = audited(archive.rows()["2023/bay"])
    assert first == [audit_estimate(planned)[name] for name in LIMITS]
    assert audited(archive.rows()["2023/cape"]) == []

    archive.run(bundle=tiny_model("seals", "training.epochs=1")[1], version=2)
    recounted = archive.out / archive.rows("survey-totals.csv")["2023/bay/a"]["counts"]
    again = audit_estimate(recounted, audit=planned)
    assert audited(archive.rows()["2023/bay"]) == [again[name] for name in LIMITS] != first


def test_a_site_has_an_interval_once_all_its_surveys_do(archive):
    archive.run()
    audit(archive, "2024/cape/a")
    archive.run()
    assert audited(archive.rows()["2024/cape"]) == []
    assert "1 of 2 surveys are audited" in archive.rows()["2024/cape"]["note"]
    audit(archive, "2024/cape/b", "9")
    archive.run()
    a, b = (audited(archive.rows("survey-totals.csv")[f"2024/cape/{name}"]) for name in "ab")
    total, low, high = audited(archive.rows()["2024/cape"])
    assert low <= total == pytest.approx((a[0] + b[0]) / 2, abs=0.01)
    assert total < high


def test_a_blank_or_spoilt_sheet_costs_only_its_interval(archive):
    archive.run()
    audit(archive, "2023/bay/a", "")
    audit(archive, "2025/bay/a", "lots")
    assert archive.run().problems == []
    rows = archive.rows()
    assert audited(rows["2023/bay"]) == audited(rows["2025/bay"]) == []
    assert "lacks recounts" in rows["2023/bay"]["note"]
    assert "'lots'" in rows["2025/bay"]["note"]


def mean_interval(intervals):
    def estimate(ground, one):
        nothing = Unseen(0, 0, 0)
        return Estimate(
            one.total, ((1, Doubt({ground: one.margin / 1.96}, 1000, nothing, nothing)),)
        )

    terms = [(1 / len(intervals), estimate(str(i), one)) for i, one in enumerate(intervals)]
    return Estimate.sum(terms).interval()


@pytest.mark.parametrize("truths", [[500], [500] * 2, [500] * 6, [300, 480, 500]])
@pytest.mark.parametrize(("join", "combine"), [(mean_interval, np.mean), (max_interval, max)])
def test_a_combined_interval_covers_the_combined_truth(truths, join, combine):
    errors = np.linspace(20, 40, len(truths))
    estimates = np.random.default_rng(0).normal(truths, errors, (3000, len(truths)))
    joined = [
        join([Interval(x, x - 1.96 * e, x + 1.96 * e) for x, e in zip(row, errors, strict=True)])
        for row in estimates
    ]
    assert np.mean([one.low <= combine(truths) <= one.high for one in joined]) > 0.94

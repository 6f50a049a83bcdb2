"""A round's sheets: the first ones at random, and later ones from a model's errors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from wildtally.datasets.ledger import Ledger
from wildtally.datasets.recounts import Purpose
from wildtally.models.bundle import Bundle
from wildtally.surveys.refinement import choosing
from wildtally.surveys.refinement.plans import Draw, Kind
from wildtally.surveys.refinement.pool import Pool

_MOST_RESERVES = 1000


@dataclass(frozen=True)
class Drawing:
    pool: Pool
    ledger: Ledger
    asked: Mapping[str, Purpose]
    """The pictures that have been on a sheet. None is asked for twice."""

    def first(self) -> list[Draw]:
        """A test set unless the study has one, and what its verified images lack for a start."""
        pool, settings = self.pool, self.pool.study.refinement
        is_test = pool.splits(self.ledger) == "test"
        draws = []
        if not (is_test & pool.is_verified).any():
            queue = choosing.for_testing(pool, self.ledger, without=self.asked.keys())
            draws = _draw("test", {"test": queue}, settings.test_images)
        return draws + self.start_beside(draws)

    def start_beside(self, tests: Iterable[Draw]) -> list[Draw]:
        # The reserves may yet join the test set, so their groups are kept clear too.
        set_aside = {r.picture: r.purpose for d in tests for r in (*d.requests, *d.reserves)}
        rest = Drawing(self.pool, self.ledger, {**self.asked, **set_aside})
        verified = self.pool.is_verified & (self.pool.splits(self.ledger) != "test")
        return rest.start(self.pool.study.refinement.start_images - verified.sum())

    def start(self, wanted: int) -> list[Draw]:
        """A plain random draw, because the validation images will come from it."""
        queue = choosing.shuffled(self.candidates("test"), self.pool.study)
        # Half is left for the model to choose from.
        return _draw("start", {"start": queue}, min(max(wanted, 0), (len(queue) + 1) // 2))

    def hardest(self, bundle: Bundle, model_uri: str) -> list[Draw]:
        if (rows := self.candidates("val", "test")).empty:
            return []
        queues = choosing.most_wrong(choosing.predict(bundle, rows))
        return _draw("hardest", queues, self.pool.study.refinement.each_way, model_uri)

    def available(self, kind: Kind) -> set[str]:
        """The pictures that may still go on a sheet of this kind."""
        if kind == "test":
            return set(self.pool.unverified(without=self.asked.keys())["picture"])
        rows = self.candidates("test") if kind == "start" else self.candidates("val", "test")
        return set(rows["picture"])

    def candidates(self, *barred: str) -> pd.DataFrame:
        for_test = [picture for picture, purpose in self.asked.items() if purpose == "test"]
        return choosing.for_learning(
            self.pool, self.ledger, without=self.asked.keys(), for_test=for_test, barred=barred
        )


def _draw(
    kind: Kind, queues: Mapping[Purpose, pd.DataFrame], each: int, model_uri: str = ""
) -> list[Draw]:
    lines = [
        choosing.requests(rows[: each + _MOST_RESERVES], purpose)
        for purpose, rows in queues.items()
    ]
    requests = [request for line in lines for request in line[:each]]
    reserves = [request for line in lines for request in line[each:]]
    draw = Draw(kind=kind, requests=requests, reserves=reserves, model_uri=model_uri)
    return [draw] if requests else []

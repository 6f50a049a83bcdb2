"""What a survey's count comes to: on its site's common ground, and by its best audit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

from pydantic import TypeAdapter

from wildtally.counting.folder import COUNTS, Counted
from wildtally.errors import StoreError, WildtallyError
from wildtally.recounts.audit import Audit, read_audit
from wildtally.recounts.intervals import Estimate
from wildtally.recounts.sheets import SHEET, RecountSheet, UnfinishedAuditError
from wildtally.recounts.units import PLAN, predict_units
from wildtally.seasons.audit_plan import SeriesPlan
from wildtally.seasons.coverage import CommonGround
from wildtally.seasons.plan import Survey
from wildtally.seasons.store import Folder, SeasonStore
from wildtally.storage.digests import DigestMemo, digest_of
from wildtally.storage.listing import is_file
from wildtally.versions import STATISTICS_VERSION


@dataclass(frozen=True)
class Audited:
    whole: Estimate
    compared: Estimate
    """On the site's common ground, or else of the whole."""
    recounts: int
    units: int
    notes: list[str]


_AUDITED = TypeAdapter(Audited)


@dataclass(frozen=True)
class Figures:
    """Remembered while their files stay the same, because they read all of a scene's detections."""

    store: SeasonStore
    memo: DigestMemo

    def common_total(self, folder: Folder, common: CommonGround) -> float:
        def total() -> str:
            return str(common.own.total_within(Counted.load(folder), common.in_images()))

        return float(self._remembered("common total", [folder / COUNTS], common, total))

    def audited(
        self, survey: Survey, folder: Folder, common: CommonGround | None, notes: list[str]
    ) -> Audited | None:
        """By the finished audit with the most recounts. A spoilt sheet costs only its interval."""
        found, unused, root = [], [], self.store.root
        for home in [root] * is_file(root / PLAN) + self.store.audits(survey):
            files = [folder / COUNTS, home / PLAN, home / SHEET]
            try:
                estimate = partial(self._estimate, survey, folder, home, common)
                found.append(
                    _AUDITED.validate_json(self._remembered("audit", files, common, estimate))
                )
            except StoreError:
                raise
            except UnfinishedAuditError:
                unused.append(f"the audit in {home} lacks recounts, or is of other images")
            except WildtallyError as error:
                unused.append(f"an audit cannot be used: {error}")
        best = max(found, key=lambda one: one.recounts, default=None)
        notes += best.notes if best else unused
        return best

    def _estimate(
        self, survey: Survey, folder: Folder, home: Folder, common: CommonGround | None
    ) -> str:
        counted = Counted.load(folder)
        if home != self.store.root:
            audit, _ = read_audit(home, counted)
        elif (series := self._series) and (own := series.of(survey)):
            sheet = RecountSheet.read(home / SHEET, series.sheet_names(), counted.classes)
            audit = Audit.fit(counted, own.plan, sheet, n=series.n)
        else:
            raise UnfinishedAuditError("it is not in the audit of the series")
        whole = compared = audit.estimate()
        if common:
            units = [entry.unit for entry in audit.plan.entries]
            shares = common.own.shares(common.in_images(), audit.rows, units)
            # Points tell on which side of the edge an animal is. Only the errors go by area.
            by_area = float(shares @ predict_units(counted, units, audit.rows)[:, 0])
            shift = self.common_total(folder, common) - by_area
            part = audit.estimate(shares)
            compared = Estimate(
                max(part.total + shift, 0), part.doubts, max(part.least - abs(shift), 0)
            )
        doubtful = ", ".join(str(one["row"]) for one in audit.to_check)
        check = f"check these rows of {self.store.name_of(home / SHEET)}: {doubtful}"
        notes = audit.notes + [check] * bool(doubtful)
        audited = Audited(whole, compared, audit.plan.n, len(audit.plan.entries), notes)
        return _AUDITED.dump_json(audited).decode()

    @cached_property
    def _series(self) -> SeriesPlan | None:
        return SeriesPlan.load(self.store.root)

    def _remembered(
        self, name: str, files: list[Folder], common: CommonGround | None, find: Callable[[], str]
    ) -> str:
        ground = digest_of(common.outline.wkt) if common else ""
        return self.memo.digest(
            [str(file) for file in files if is_file(file)],
            find,
            settings=name,
            version=f"{STATISTICS_VERSION}{ground}",
        )

"""What a model learnt from, so that it is never judged on the same.

A model is handed around, and a block's key is its place on the map, as a group's name may be. A
plain digest would not hide that, since there are few enough places to try them all. So names are
keyed by the digest of the labelled data, which is in no bundle and cannot be guessed.
"""

import hmac
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from pydantic import Field

from wildtally.storage.digests import DIGEST_LENGTH, DIGEST_PATTERN
from wildtally.storage.formats import Stored

if TYPE_CHECKING:
    from wildtally.datasets.dataset import Sample
    from wildtally.datasets.footprints import Footprint

PROVENANCE = "provenance.json"
# Enough that two squares never share a name by chance.
_SQUARE_NAME_LENGTH = 14
# The first part tells which data's digest is the key.
_CONCEALED = re.compile(rf"({DIGEST_PATTERN})/{DIGEST_PATTERN}")


class HeldOut(NamedTuple):
    """What the model of a fold made of a sample that it had not learnt from."""

    predicted: float
    error: float
    out_of: float


class Ground(NamedTuple):
    """The squares of the map that one training learnt from."""

    mark: str
    side_m: float
    squares: str
    """Their concealed names, with spaces between."""


class Provenance(Stored):
    format: int = 2
    """In format 1, no name is concealed."""
    fit_digest: str
    """Of the data, the settings and the method's version."""
    samples: dict[str, str]
    """The picture digest of each training sample, by its key, concealed unless it is the same."""
    groups: list[str]
    held_out: dict[str, HeldOut] = Field(default_factory=dict)
    """Of a cross-fitted model, by a digest of each sample's pixels and labels."""
    ground: tuple[Ground, ...] = ()
    parent: str = ""
    """The digest of the model that it started from."""
    is_its_parent: bool = False
    """Whether that model was kept as it was, since fine-tuning did not improve it."""
    teacher: str = ""
    """The encoder of the model that it was distilled from."""

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        return cls.read(folder / PROVENANCE, cure="fetch the model again")

    @classmethod
    def of(
        cls,
        samples: Sequence["Sample"],
        *,
        fit_digest: str,
        data_digest: str,
        earlier: "Provenance | None" = None,
        held_out: dict[str, HeldOut] | None = None,
    ) -> Self:
        """A fine-tuned model has also seen all that the `earlier` model saw."""
        pictures = (earlier.samples if earlier else {}) | {it.key: it.picture for it in samples}
        groups = [*(earlier.groups if earlier else ()), *(sample.group for sample in samples)]
        return cls(
            fit_digest=fit_digest,
            samples={
                key if key == picture else conceal(key, data_digest): picture
                for key, picture in pictures.items()
            },
            groups=sorted({conceal(group, data_digest) for group in groups}),
            held_out=held_out or {},
            ground=earlier.ground if earlier else (),
        )

    def on_ground(self, footprints: Sequence["Footprint"], side_m: float, data_digest: str) -> Self:
        squares = {name for one in footprints for name in one.squares(side_m)}
        names = " ".join(sorted(_square_name(name, data_digest) for name in squares))
        ground = (*self.ground, Ground(_mark(data_digest), side_m, names))
        return self.model_copy(update={"ground": ground})

    def unseen(self, samples: Sequence["Sample"], data_digests: Iterable[str]) -> list["Sample"]:
        """The samples of groups that the model has seen no part of.

        `data_digests` are those that it may have trained on. Where the right one is missing, all
        of a scene counts as seen if any of it was.
        """
        keys = {_mark(it): it for it in data_digests}
        marks = {_mark_in(name) for name in (*self.samples, *self.groups)}
        used = [digest for mark, digest in keys.items() if mark in marks]
        in_doubt = {it for key, it in self.samples.items() if _mark_in(key) not in {"", *keys}}
        groups, pictures = set(self.groups), set(self.samples.values())

        def is_among(name: str, names: Collection[str]) -> bool:
            return name in names or any(conceal(name, digest) in names for digest in used)

        seen = {
            sample.group
            for sample in samples
            if is_among(sample.group, groups)
            or is_among(sample.key, self.samples)
            or sample.picture in in_doubt
            # A whole image's key is its picture, so these catch a block of it, and the reverse.
            or sample.picture in self.samples
            or sample.key in pictures
        }
        return [sample for sample in samples if sample.group not in seen]


@dataclass(frozen=True)
class Parent:
    """The model that a study starts from, and the keys to what it learnt from."""

    folder: Path
    uri: str
    digest: str
    own_digests: Sequence[str]
    """Of the study's own labelled data, now and before."""
    other_digests: Sequence[str]
    """Of other studies' data. Their blocks and groups are not this study's, but their map is."""

    def groups_seen(self, samples: Sequence["Sample"]) -> set[str]:
        """Those of which it, or a model that it started from, has learnt any part."""
        from wildtally.datasets.footprints import footprints_of

        provenance = Provenance.in_folder(self.folder)
        unseen = provenance.unseen(samples, self.own_digests)
        seen = {it.group for it in samples} - {it.group for it in unseen}
        keys = {_mark(it): it for it in (*self.own_digests, *self.other_digests)}
        if not (known := [ground for ground in provenance.ground if ground.mark in keys]):
            return seen
        placed = [pair for pair in zip(unseen, footprints_of(unseen), strict=True) if pair[1]]
        for mark, side_m, names in known:
            learnt = set(names.split())
            for sample, footprint in placed:
                assert footprint
                squares = footprint.squares(side_m) or [footprint.middle_square(side_m)]
                if any(_square_name(square, keys[mark]) in learnt for square in squares):
                    seen.add(sample.group)
        return seen


def _square_name(square: str, data_digest: str) -> str:
    return _keyed(square, data_digest)[:_SQUARE_NAME_LENGTH]


def conceal(name: str, data_digest: str) -> str:
    return name if _mark_in(name) else f"{_mark(data_digest)}/{_keyed(name, data_digest)}"


def _mark(data_digest: str) -> str:
    return _keyed("", data_digest)


def _mark_in(name: str) -> str:
    return found[1] if (found := _CONCEALED.fullmatch(name)) else ""


def _keyed(name: str, key: str) -> str:
    return hmac.digest(key.encode(), name.encode(), "sha256").hex()[:DIGEST_LENGTH]

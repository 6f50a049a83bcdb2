"""Starting from a model: what a new one takes over, and when the parent is better left as it is."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from wildtally.datasets.dataset import Dataset, SplitData
from wildtally.datasets.folds import count_held_out_groups
from wildtally.datasets.provenance import Parent, Provenance
from wildtally.datasets.splits import Ledger, NothingUnseenError, split_dataset
from wildtally.errors import WildtallyError
from wildtally.evaluation.gate import MIN_GROUPS
from wildtally.models.bundle import Bundle, Card, DetectionCard
from wildtally.progress import note
from wildtally.study.settings import Study
from wildtally.tasks.base import Task, describe_imagery
from wildtally.tasks.registry import task_for

if TYPE_CHECKING:
    from wildtally.tasks.training import TrainingSetup

# Of the usual learning rate, and of the usual epochs.
_LEAST_SHARE = 1 / 3
# Halfway back to the parent, a model keeps most of what it has learnt, and forgets less.
_MOST_KEPT = 0.5


def starting_from(
    dataset: Dataset,
    bundle: Bundle,
    uri: str = "",
    *,
    own_digests: Iterable[str] = (),
    other_digests: Iterable[str] = (),
) -> Dataset:
    """The dataset with a parent, under a study that has its encoder, and its network if it can.

    The digests are as `Parent` has them.
    """
    card, study = bundle.card, dataset.study
    parent = Parent(
        folder=bundle.folder,
        uri=uri or str(bundle.folder),
        digest=bundle.digest(),
        own_digests=tuple(sorted({dataset.digest, *own_digests})),
        other_digests=tuple(sorted(other_digests)),
    )
    model: dict[str, Any] = {"start_from": parent.uri, "encoder": card.encoder}
    if card.task == study.task:
        model |= {"network": card.network}
    return replace(dataset, parent=parent, study=_changed(study, model=model))


def for_refinement(study: Study) -> Study:
    """The study, with the `refinement` section's length and rates as those of its training."""
    training = {
        "epochs": study.refinement.epochs or study.training.epochs,
        "fine_tuning_rate": study.refinement.learning_rate,
        "parent_share": study.training.parent_share or 0,
        "rate_spread": study.refinement.rate_spread,
    }
    return _changed(study, training=training)


def can_be_judged(dataset: Dataset, ledger: Ledger) -> bool:
    """A cross-fitted parent has learnt from its validation images too, and may leave too few."""
    assert dataset.parent
    try:
        data, _ = split_dataset(dataset, ledger)
    except NothingUnseenError:
        return False
    if not Provenance.in_folder(dataset.parent.folder).held_out:
        return True
    return count_held_out_groups(data) >= MIN_GROUPS


def first_setup(data: SplitData) -> "TrainingSetup":
    """The task's setup, with the parent's weights if the data has one."""
    import torch

    from wildtally.models.backbones import backbone_named
    from wildtally.models.transfer import transfer_weights

    study, parent = data.dataset.study, _parent_of(data)
    torch.manual_seed(study.seed)
    if not parent:
        setup = task_for(data).setup()
        setup.settings = setup.settings.model_copy(update={"parent_share": None})
        if setup.network.backbone.always_frozen and not study.model.pretrained:
            raise WildtallyError(f"{study.model.encoder} never learns: it needs `model.pretrained`")
        return setup
    like = _card_to_keep(data, parent.card)
    is_whole = parent.card.network == study.model.network
    is_frozen = backbone_named(study.model.encoder).always_frozen
    pretrained = is_frozen or (study.model.pretrained and not is_whole)
    model = (like.model_settings() if like else {}) | {"pretrained": pretrained}
    setup = task_for(data.under(_changed(study, model=model))).setup(like)
    transfer_weights(parent, setup.network, setup.card)

    # The fewer the new images are beside the parent's, the less they should move its weights.
    own, theirs = len(data.samples("train")), len(parent.provenance().samples) if like else 0
    share = max(_LEAST_SHARE, math.sqrt(own / (own + theirs)))
    setup.epochs = study.training.epochs or math.ceil(share * setup.epochs)
    rate, kept = setup.settings.learning_rate, study.training.parent_share
    if kept is None and setup.card.classes == parent.card.classes:
        kept = _MOST_KEPT * (1 - own / max(own, theirs))
    changes = {
        "learning_rate": study.training.fine_tuning_rate
        or (rate if rate == "find" else share * rate),
        "parent_share": kept,
        # A frozen stage is for a head that is new.
        "frozen_epochs": 0 if is_whole else setup.settings.frozen_epochs,
    }
    setup.settings = setup.settings.model_copy(update=changes)
    return setup


def _parent_of(data: SplitData) -> Bundle | None:
    parent = data.dataset.parent
    assert parent or not data.dataset.study.model.start_from, "`starting_from` gives the parent"
    return Bundle.load(parent.folder) if parent else None


def _card_to_keep(data: SplitData, card: Card) -> Card | None:
    """The parent's card, if its way of reading and scaling pixels suits the data."""
    own, theirs = describe_imagery(data.dataset, data.samples("train")), card.imagery
    kinds = {(it.bands, it.dtype, it.resolution_m is None) for it in (own, theirs)}
    task = task_for(data)
    if card.task != task.study.task or len(kinds) > 1 or not task.suits_scale_of(card, own):
        return None
    changes = {
        "declared_bands": own.declared_bands or theirs.declared_bands,
        "coarsest_m": max(own.coarsest_m or 0, theirs.coarsest_m or 0) or None,
    }
    return card.model_copy(update={"imagery": theirs.model_copy(update=changes)})


def towards_parent(card: Card, data: SplitData, share: float | None) -> Card:
    """A threshold goes back as far as the weights do. A few images tell it less well than those."""
    theirs = parent.card if share and (parent := _parent_of(data)) else None
    if not (share and isinstance(card, DetectionCard) and isinstance(theirs, DetectionCard)):
        return card
    threshold = card.threshold + share * (theirs.threshold - card.threshold)
    return card.model_copy(update={"threshold": threshold})


def keep_better_parent(task: Task, tuned: Bundle) -> Bundle | None:
    """Write the parent over the fine-tuned model, unless that is better on validation data.

    It is a candidate only where it counts the same classes, in pixels that are read alike.
    """
    from wildtally.models.export import load_network, save_network

    parent = _parent_of(task.data)
    if not parent or parent.card.classes != tuned.card.classes:
        return None
    if not _reads_alike(parent.card, tuned.card):
        return None
    own = {"data_digest", "format", "precision_checks", "water_index"} & type(
        tuned.card
    ).model_fields.keys()
    card = parent.card.model_copy(update={name: getattr(tuned.card, name) for name in own})
    card = card.model_copy(update={"imagery": tuned.card.imagery})
    samples = task.data.samples("val")
    before = task_for(task.data).outcomes(replace(parent, card=card), samples)
    after = task.outcomes(tuned, samples)
    errors = [it["error"].sum() / max(it["out_of"].sum(), 1) for it in (before, after)]
    if errors[1] < errors[0]:
        return None
    note(
        f"Fine-tuning did not lower the validation error ({errors[0]:.3f} before, {errors[1]:.3f} "
        "after), so the parent is kept as it was"
    )
    save_network(load_network(parent), tuned.folder, bands=len(card.imagery.bands))
    return replace(tuned, card=card)


def _reads_alike(one: Card, other: Card) -> bool:
    return (one.scaling, one.model_settings()) == (other.scaling, other.model_settings())


def _changed(study: Study, **sections: dict[str, Any]) -> Study:
    changes = {name: getattr(study, name).model_copy(update=it) for name, it in sections.items()}
    return study.model_copy(update=changes)

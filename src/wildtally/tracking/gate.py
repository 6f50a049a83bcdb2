"""The gate: a challenger becomes the champion only on validation data that neither model saw."""

from wildtally.datasets.dataset import Sample, SplitData
from wildtally.errors import ImageError
from wildtally.evaluation.gate import Verdict, against_champion, as_first, is_worse
from wildtally.models.bundle import Bundle
from wildtally.tasks.base import Task
from wildtally.tasks.held_out import evidence_for, fair_to, held_out_outcomes, validation_samples
from wildtally.tracking.lease import champion_lease
from wildtally.tracking.registry import (
    fetch,
    list_models,
    record_reason,
    set_champion,
    was_rolled_back,
)
from wildtally.tracking.runs import trained_data_digests

_BY_HAND = "Use `wildtally models promote` if it should be the champion."


def pass_gate(task: Task, challenger: Bundle, version: int) -> Verdict:
    """Decide, record why, and move the alias, all under one lease."""
    name = task.study.name
    with champion_lease(name) as confirm:
        champion = next((known for known in list_models(name) if known.champion), None)
        if champion and champion.version == version:
            return Verdict(False, "It is the champion already.")
        if was_rolled_back(name, challenger):
            verdict = Verdict(False, f"This model was rolled back. {_BY_HAND}")
        elif champion:
            with fetch(champion.uri) as (holder, _):
                verdict = _contest(task, challenger, holder)
        else:
            verdict = as_first(evidence_for(task, challenger, _data_digests(task.data)))
        if verdict.promoted:
            set_champion(name, version, reason=verdict.reason, confirm=confirm)
        else:
            record_reason(name, version, verdict.reason)
    return verdict


def _contest(task: Task, challenger: Bundle, champion: Bundle) -> Verdict:
    if champion.card.task != challenger.card.task:
        return Verdict(False, f"The champion is a {champion.card.task} model. {_BY_HAND}")
    digests = _data_digests(task.data)
    samples = fair_to(task, champion, validation_samples(task, challenger, digests), digests)
    try:
        held = held_out_outcomes(task, champion, samples)
    except ImageError as error:
        return Verdict(False, f"The champion cannot count these images ({error}). {_BY_HAND}")
    own, study = held_out_outcomes(task, challenger, samples), task.study
    verdict = against_champion(
        own, held, gate=study.gate, error_name=task.error_name, seed=study.seed
    )
    if verdict.promoted:
        return Verdict(True, f"{verdict.reason} {challenger.card.unproven}".strip())
    if champion.card.unproven and not (challenger.card.unproven or is_worse(own, held)):
        evidence = evidence_for(task, challenger, digests)
        if evidence.standing == "proven":
            return Verdict(True, f"The champion is unproven, and this is not. {evidence.finding}")
    return verdict


def unseen_by(bundle: Bundle, data: SplitData, split: str) -> list[Sample]:
    """The split's samples of groups that a model has seen no part of."""
    return bundle.provenance().unseen(data.samples(split), _data_digests(data))


def _data_digests(data: SplitData) -> list[str]:
    return [data.dataset.digest, *trained_data_digests(data.dataset.study.name)]

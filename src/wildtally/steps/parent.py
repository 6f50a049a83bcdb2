"""Which model a run starts from: the study's champion, the one that it names, or none."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from wildtally.datasets.dataset import Dataset
from wildtally.datasets.splits import split_dataset
from wildtally.datasets.validation import Validation, validate_study
from wildtally.errors import StoreError, WildtallyError
from wildtally.models.bundle import Bundle
from wildtally.progress import note
from wildtally.study.settings import Study
from wildtally.tasks.registry import task_for
from wildtally.tracking.ledger import read_ledger
from wildtally.tracking.registry import list_models
from wildtally.tracking.runs import trained_data_digests
from wildtally.training.parents import can_be_judged, for_refinement, starting_from


@contextmanager
def validated(study: Study, pipeline: str, *, from_champion: bool = False) -> Iterator[Validation]:
    """The study's validation, in which a parent that cannot be had is an error like any other."""
    validation = validate_study(study)
    with ExitStack() as stack:
        if dataset := validation.dataset:
            try:
                opened = with_parent(dataset, pipeline, from_champion=from_champion)
                validation = replace(validation, dataset=stack.enter_context(opened))
            except StoreError:
                raise
            except WildtallyError as error:
                validation = replace(validation, dataset=None, errors=(str(error),))
        yield validation


@contextmanager
def with_parent(dataset: Dataset, pipeline: str, *, from_champion: bool) -> Iterator[Dataset]:
    """The dataset with its parent, if it has one, whose files last as long as this."""
    study = dataset.study
    with ExitStack() as stack:
        if from_champion and (uri := _champion_of(study)):
            refines = pipeline == "refine"
            tuning = replace(dataset, study=for_refinement(study)) if refines else dataset
            tuning, champion = stack.enter_context(_starting_from(tuning, uri))
            if not (why := _why_not(dataset, tuning, champion, keeps_network=refines)):
                note(f"Fine-tuning the champion, {uri}")
                yield tuning
                return
            note(f"The champion is not fine-tuned, since {why}")
        if study.model.start_from:
            dataset, _ = stack.enter_context(_starting_from(dataset, study.model.start_from))
            model = dataset.study.model
            note(f"Starting from {model.start_from}, as {model.network} on {model.encoder}")
        yield dataset


def _champion_of(study: Study) -> str:
    return next((it.uri for it in list_models() if it.name == study.name and it.champion), "")


@contextmanager
def _starting_from(dataset: Dataset, reference: str) -> Iterator[tuple[Dataset, Bundle]]:
    from wildtally.counting.count import open_model

    with ExitStack() as stack:
        try:
            bundle, uri = stack.enter_context(open_model(reference))
        except StoreError:
            raise
        except WildtallyError as error:
            raise WildtallyError(f"cannot start from {reference}: {error}") from None
        own, every = trained_data_digests(dataset.study.name), trained_data_digests()
        yield starting_from(dataset, bundle, uri, own_digests=own, other_digests=every), bundle


def _why_not(dataset: Dataset, tuning: Dataset, champion: Bundle, *, keeps_network: bool) -> str:
    study, card = dataset.study, champion.card
    if card.task != study.task:
        return f"it is a {card.task} model"
    if not can_be_judged(tuning, ledger := read_ledger(study.name)):
        return "it has learnt from nearly all that could judge the result"
    task = task_for(split_dataset(dataset, ledger)[0])
    fresh, student = task.chosen_model(), task.student()
    called_for = [fresh, student.model] if student else [fresh]
    if (card.network, card.encoder) in {(it.network, it.encoder) for it in called_for}:
        return ""
    if (
        card.network == "token_head"
        and study.model.encoder == "auto"
        and not study.model.start_from
    ):
        return "the data now suits a network that counts faster"
    # A search or a parent may have chosen the champion's, in place of those in the study.
    is_free = keeps_network or study.search or study.model.start_from
    return "" if is_free else f"the study calls for {fresh.network} on {fresh.encoder}"

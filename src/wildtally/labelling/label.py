"""`wildtally label`: from a study with no labels to a page on which to make them."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from wildtally.arguments import public
from wildtally.labelling.folder import POINTS, LabelFolder
from wildtally.labelling.measuring import Measurement, Measuring
from wildtally.progress import note
from wildtally.review.clicks import ClickStore
from wildtally.review.jobs import Job
from wildtally.storage.leases import folder_lease
from wildtally.storage.paths import AnyPath
from wildtally.study.inputs import study_file


@public
def label(
    study: str | AnyPath,
    *,
    classes: Sequence[str] = (),
    observer: str | None = None,
    browser: bool = True,
    port: int | None = None,
) -> None:
    """Label a study's images in the browser, helped by a quick model. It runs until interrupted.

    The first label completes the study's file with its `task`, `labels` and `match_radius`.

    Args:
        study: A study's file or folder.
        classes: The kinds of animal to tell apart. They are remembered, and more can be added.
        observer: Whose labels these are. The default is your login name.
        browser: Whether to open the page. Its link is printed either way.
        port: On this machine's loopback address. The default is any that is free.

    Example:
        draft = wildtally.init("new-survey", out="first-labels")
        wildtally.label(draft["study"], classes=["adult", "pup"], observer="ana")
    """
    from wildtally.review.server import serve

    folder = LabelFolder(study_file(study))
    with opened(folder, classes=classes, observer=observer) as job:
        serve(job, browser=browser, port=port)
    if (table := folder.path / POINTS).is_file():
        train = shlex.join(["wildtally", "train", str(folder.study_file)])
        note(f"The labels are in {table}. To train on them, run: {train}")


@contextmanager
def opened(
    folder: LabelFolder, *, classes: Sequence[str] = (), observer: str | None = None
) -> Iterator[Job]:
    """The job that a person starts with: to measure an animal, unless that is known."""
    study = folder.study()
    # Before the page opens, since loading PyTorch stalls every thread for seconds.
    from wildtally.labelling.loop import Labelling

    # Two loops would each set other ground aside.
    with folder_lease(folder.path, "label"), ExitStack() as stack:
        folder.require_replaceable()
        survey = folder.survey()

        def start(measured: Measurement | None = None) -> Job:
            folder.match_radius = str(measured.radius) if measured else None
            clicks = ClickStore(folder.path / "clicks", observer)
            seen = measured.place if measured else None
            loop = Labelling(folder.study(), survey, folder, clicks, classes=classes, seen=seen)
            return stack.enter_context(closing(loop))

        if "match_radius" not in folder.lacking():
            yield start()
        else:
            measuring = Measuring(study, survey, folder, observer, start)
            yield (
                measuring.sequel() if folder.read_plan() and measuring.measurement() else measuring
            )

"""Unlabelled surveys of red markers, and a person who finds them all."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import PIL.Image
import shapely

from tests.flights.flying import markers_in, rough
from wildtally.imagery.files import open_image
from wildtally.labelling.folder import LabelFolder
from wildtally.labelling.label import opened
from wildtally.labels.matching import match
from wildtally.onboarding.synthetic.painting import space_out
from wildtally.review.editing import Editor

STUDY = "name: markers\nimages: photos\nmodel: {pretrained: false}\ntask: detection\n"
RADIUS = "match_radius: 4 px\n"


def marked(seed, width, height, count):
    rng, rgb = np.random.default_rng(seed), rough(seed, width, height)
    anywhere = rng.uniform(6, (width - 6, height - 6), (20 * count + 1, 2)).round()
    for x, y in space_out(anywhere, count, gap_px=14).astype(int)[:count]:
        rgb[y - 3 : y + 3, x - 3 : x + 3] = (255, 0, 0)
    return rgb


def write_photos(folder, count=40, markers=lambda number: 3 + number % 4):
    (folder / "photos").mkdir(exist_ok=True)
    for number in range(count):
        photo = PIL.Image.fromarray(marked(number, 64, 64, markers(number)))
        photo.save(folder / f"photos/{number:02}.png")


@cache
def markers_on(files):
    with open_image(files) as image:
        return markers_in(image.read(image.facts.extent).values)


@contextmanager
def labelling(folder, **options):
    with opened(LabelFolder(folder / "study.yaml"), **options) as job:
        job.wait()
        yield job


def waiting(job):
    return [item for item in job.items() if job.verdict(item) == "open"]


def correct(job, item):
    editor, truth = Editor(job, item), markers_on(item.files)
    truth = truth[shapely.contains_xy(editor.ground, *truth.T)]
    proposed = editor.points_in(editor.extent)
    found, right = match(truth, np.reshape([point[:2] for point in proposed], (-1, 2)), 2)
    editor.remove([point for number, point in enumerate(proposed) if number not in right])
    for x, y in np.delete(truth, found, axis=0).tolist():
        editor.add(x, y)
    editor.check()


def work(job, rounds=1):
    """Label all that is offered, and wait for more."""
    for _ in range(rounds):
        for item in waiting(job):
            correct(job, item)
        job.on_checked(None)
        job.wait()

"""Small counts with known detections, as `count` would have written them."""

import pandas as pd
import PIL.Image

from tests.imagery.rasters import noise, write_raster
from tests.recounts.test_audits import count_into
from wildtally.review.folders import job_in
from wildtally.review.session import Session, Tab

CLASSES = ("cow", "pup")
# No other number on the page has these digits.
FOUND = {
    "a.png": [(50.37, 40.37, "cow"), (120.37, 60.37, "pup"), (200.37, 150.37, "cow")],
    "b.png": [(30.37, 30.37, "cow"), (90.37, 90.37, "cow")],
    "<img src=x onerror=alert(1)>`${1}.png": [(70.37, 70.37, "pup")],
    "d.png": [],
}


def write_photos(folder, names=FOUND):
    folder.mkdir(exist_ok=True)
    for seed, name in enumerate(names):
        PIL.Image.fromarray(noise(200, 300, 3, seed=seed)).save(folder / name)
    return folder


def write_count(out, photos, found=FOUND, *, classes=CLASSES, model="first", **columns):
    rows = [(str(photos / name), *point) for name, own in found.items() for point in own]
    points = pd.DataFrame(rows, columns=["image", "x", "y", "class"])
    points["score"] = points["class"].map({"pup": 0.31}).fillna(0.9)
    for kind in classes if len(classes) > 1 else ():
        columns[f"count_{kind}"] = [sum(it[2] == kind for it in own) for own in found.values()]
    images, counts = [str(photos / name) for name in found], list(map(len, found.values()))
    record = {"classes": classes, "threshold": 0.3}
    return count_into(out, images, counts, model=model, points=points, record=record, **columns)


def write_scene_count(out, points, side_px=1536):
    write_raster(out.with_name("scene.tif"), noise(side_px, side_px, 4, "uint16"), tiled=True)
    found = {"scene.tif": [(x, y, "object") for x, y in points]}
    return write_count(out, out.parent, found, classes=("object",))


class Worker(Tab):
    """A tab with no browser. Leaving the `with` waits for all that follows from its clicks."""

    def __init__(self, folder, name="", **options):
        super().__init__(Session(job_in(folder, **options)))
        self.start(name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.session.close()

    @property
    def figures(self):
        return [figure.value for figure in self.job.status().figures]

    @property
    def points(self):
        return sorted(self.editor.points_in(self.editor.extent))

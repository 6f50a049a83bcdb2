"""How soon `wildtally review` shows the next image and a huge scene, and in how much memory.

    python -m benchmarks.review DATA FOLDER [--only photos|tiles|scenes]

DATA holds the public seals and trees. The imagery is laid together from them in FOLDER, where it
takes 25 GB and is kept for the next run. The detections are random. Times are taken in headless
Chromium, until the tiles and the points are drawn.
"""

import argparse
import itertools
import math
import shutil
import statistics
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import rasterio

from benchmarks.counting.imagery import PHOTO_SIZE, write_photos
from tests.review.browsing import Person, chromium, serving

BLOCK_PX = 512
PHOTOS = 12
LOOK_S = 1.0
# The time from a key to the frame after the viewer says that it is ready again.
TIMER = """() => {
  const viewer = document.querySelector(".viewer");
  window.took = new Promise((resolve) => window.addEventListener("keydown", (event) => {
    const [start, before] = [event.timeStamp, JSON.stringify(viewer.dataset)];
    const watch = new MutationObserver(() => {
      const { ready, showing, view, marks } = viewer.dataset, was = JSON.parse(before);
      const isNew = showing !== was.showing || view !== was.view || marks !== was.marks;
      if (ready !== "true" || !isNew) return;
      watch.disconnect();
      requestAnimationFrame(() => resolve((performance.now() - start) / 1000));
    });
    watch.observe(viewer, { attributes: true });
  }, { once: true, capture: true }));
}"""


def write_scene(tiles, side_px, path, *, overviews):
    """Four bands of 16 bits, tiled and uncompressed."""
    pieces = []
    for tile in tiles[:64]:
        with rasterio.open(tile) as source:
            pieces.append(source.read().astype("uint16") * 8)
            profile = source.profile
    blocks = [np.block([pieces[n : n + 2], pieces[n + 2 : n + 4]]) for n in range(0, 60, 4)]
    layout = {"tiled": True, "blockxsize": BLOCK_PX, "blockysize": BLOCK_PX, "bigtiff": "yes"}
    profile.update(width=side_px, height=side_px, dtype="uint16", compress="none", **layout)
    with rasterio.Env(GDAL_CACHEMAX=256), rasterio.open(path, "w", **profile) as scene:
        for (_, window), block in zip(scene.block_windows(), itertools.cycle(blocks)):
            scene.write(block[:, : window.height, : window.width], window=window)
        if overviews:
            scene.build_overviews([2**level for level in range(1, 8)])


def write_count(folder, images, size, points_each):
    random = np.random.default_rng(0)
    xy = random.random((len(images) * points_each, 2)) * size
    points = pd.DataFrame({"image": np.repeat(list(map(str, images)), points_each)})
    points[["x", "y"]] = xy.round(2)
    points["score"], points["class"] = random.uniform(0.3, 1, len(xy)).round(4), "object"
    points[["map_x", "map_y", "longitude", "latitude"]] = np.tile(xy / 7, 2).round(8)
    folder.mkdir(exist_ok=True)
    points.to_csv(folder / "detections.csv", index=False)
    pd.DataFrame({"image": images, "count": points_each}).to_csv(folder / "counts.csv", index=False)


def after(person, key):
    person.page.evaluate(TIMER)
    person.press(key)
    return person.page.evaluate("window.took")


def said(times):
    return f"median {statistics.median(times):.2f} s, longest {max(times):.2f} s"


def peak_mb(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1e3


def step_through(browser, folder, name):
    shutil.rmtree(folder / "review", ignore_errors=True)
    with serving("review", folder) as server:
        person, looked = Person(browser, server.link), []
        for _ in range(PHOTOS // 2):
            time.sleep(LOOK_S)
            looked.append(after(person, "Enter"))
        hurried = [after(person, "n") for _ in range(PHOTOS // 2 - 1)]
        print(f"{name}: after a look of {LOOK_S:g} s, {said(looked)}; with none, {said(hurried)}")
        print(f"  the server's peak: {peak_mb(server):,.0f} MB")
        person.page.close()


def open_scene(browser, folder, name):
    shutil.rmtree(folder / "review", ignore_errors=True)
    started = time.perf_counter()
    with serving("review", folder) as server:
        printed = time.perf_counter()
        person = Person(browser, server.link)
        shown = time.perf_counter()
        print(f"{name}: link in {printed - started:.1f} s, scene {shown - printed:.1f} s later")
        squares = [after(person, "Enter") for _ in range(6)]
        person.point_at(*np.reshape(person.view, (2, 2)).mean(axis=0))
        clicks = [after(person, key) for key in "azazaz"]
        print(f"  another square: {said(squares)}; a point: {said(clicks)}")
        print(f"  all of the scene again: {after(person, 'f'):.2f} s")
        person.page.wait_for_function(
            "!document.querySelector('.heading').innerText.includes('reading')", polling=500
        )
        used = psutil.Process(server.pid).cpu_times()
        print(
            f"  complete at every zoom {time.perf_counter() - printed:.0f} s after the link, with "
            f"{used.user + used.system:.0f} s of CPU and a peak of {peak_mb(server):,.0f} MB"
        )
        person.page.close()


def prepare(data, folder):
    """The count folders, by what they are of. One is whole once it has its counts.csv."""
    trees = sorted((data / "trees/images").glob("*.tif"))
    seals = sorted((data / "seals/train").glob("*.jpg"))
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "photos/counts.csv").exists():
        shutil.rmtree(folder / "photos", ignore_errors=True)
        write_photos(seals, PHOTOS, folder / "photos")
        write_count(folder / "photos", sorted((folder / "photos").glob("*.jpg")), PHOTO_SIZE, 500)
    if not (folder / "tiles/counts.csv").exists():
        write_count(folder / "tiles", seals, (500, 500), 7)
    scenes = {}
    for pixels, overviews in [(1.1e8, True), (1.1e9, True), (1.1e9, False)]:
        own = folder / f"{pixels / 1e6:.0f}-mpx{'-overviews' * overviews}"
        side_px, points = round(math.sqrt(pixels)), round(pixels / 1100)
        if not (own / "counts.csv").exists():
            own.mkdir(exist_ok=True)
            write_scene(trees, side_px, own / "scene.tif", overviews=overviews)
            write_count(own, [own / "scene.tif"], (side_px, side_px), points)
        scenes[f"{own.name}, {points:,} points"] = own
    return {
        "tiles": {f"{len(seals):,} tiles of 500 px": folder / "tiles"},
        "photos": {"photos of 20 Mpx": folder / "photos"},
        "scenes": scenes,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["photos", "tiles", "scenes"])
    arguments = parser.parse_args()
    cases = prepare(arguments.data.resolve(), arguments.folder.resolve())
    with chromium() as browser:
        for kind in [arguments.only] if arguments.only else cases:
            for name, folder in cases[kind].items():
                (open_scene if kind == "scenes" else step_through)(browser, folder, name)


if __name__ == "__main__":
    main()

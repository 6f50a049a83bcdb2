"""Linking overlapping photos: how exact it is on real flights and tiles, and what it costs.

    python benchmarks/flights.py control DATA    # control points, and the time for 12 Mpx
    python benchmarks/flights.py markers DATA    # trains a detector, and counts painted markers
    python benchmarks/flights.py tiles DATA      # the seals' tiles overlap, the trees' do not
    python benchmarks/flights.py growth N [--gps]

DATA holds `flights`, `seals` and `trees`. Each run links afresh, in a workspace of its own.
"""

import argparse
import os
import resource
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import permutations
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import PIL.Image
from PIL import ImageDraw

from wildtally.flights import linking
from wildtally.flights.ground import count_once, frame_of, on_ground, share_out
from wildtally.flights.linking import link_photos, name_order
from wildtally.flights.placing import place_photos
from wildtally.onboarding.synthetic.drone import Ground, save_photo, true_tags
from wildtally.onboarding.synthetic.painting import noise

FLIGHTS = ("brighton-beach", "coal-oil-point")


def photos_of(data, flight):
    return sorted(map(str, (data / "flights" / flight / "images").iterdir()))


def timed_layout(paths):
    started = time.process_time()
    layout = place_photos(link_photos(paths))
    return layout, (time.process_time() - started) / len(paths)


def distinct(layout, points):
    total = 0
    for photos in layout.planes().values():
        cameras = [layout.placements[photo].camera for photo in photos]
        shares = share_out([on_ground(frame_of(camera), camera) for camera in cameras], cameras)
        total += sum(map(np.sum, count_once([points[k] for k in photos], cameras, shares)))
    return int(total)


def control(data, folder):
    """Coal Oil Point's photos are also enlarged to the camera's own 12 Mpx."""
    for flight in FLIGHTS:
        layout, seconds = timed_layout(paths := photos_of(data, flight))
        print(
            f"{flight}: {len(paths)} photos on {len(layout.planes())} plane, {seconds:.2f} s each"
        )
    cameras = {Path(path).name: layout.placements[k].camera for k, path in enumerate(paths)}
    sightings = defaultdict(list)
    for line in (data / "flights" / flight / "gcp_list.txt").read_text().splitlines()[1:]:
        *_, x, y, photo, target = line.split()
        sightings[target].append((cameras[photo], np.array([[float(x), float(y)]])))
    misses = [
        np.linalg.norm(other.to_pixels(one.to_ground(here)) - there)
        for seen in sightings.values()
        for (one, here), (other, there) in permutations(seen, 2)
    ]
    print(f"{len(misses)} transfers: median {np.median(misses):.1f} px, most {max(misses):.1f} px")
    rng = np.random.default_rng(0)
    for path in paths:
        large = cv2.resize(cv2.imread(path), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
        # Grain makes the file as heavy to decode as a camera's own.
        large = cv2.add(large, rng.integers(0, 12, large.shape, np.uint8))
        cv2.imwrite(str(folder / Path(path).name), large, [cv2.IMWRITE_JPEG_QUALITY, 95])
    paths = sorted(map(str, folder.glob("*.jpg")))
    print(f"12 Mpx: {timed_layout(paths)[1]:.2f} s each, and {timed_layout(paths)[1]:.3f} s again")


MARKERS, MARKER_PX, PATCH_PX, SEARCH_PX = 100, 18, 24, 40


def sightings_of(place, greys, cameras):
    """Where each photo shows a piece of ground, or None if one of them does not show it clearly.

    The fit gives only a first guess. The pixels then give the place, relief and all.
    """
    seen = {k: camera.to_pixels(place[None])[0] for k, camera in enumerate(cameras)}
    seen = {
        k: xy
        for k, xy in seen.items()
        if abs(complex(*place) - cameras[k].centre) < 1.2 * abs(cameras[k].reach)
        if (xy > -SEARCH_PX).all() and (xy < np.add(cameras[k].size, SEARCH_PX)).all()
    }
    if not seen:
        return None
    first = min(seen, key=lambda k: abs(complex(*place) - cameras[k].centre))
    if (seen[first] < PATCH_PX).any() or (
        seen[first] > np.subtract(cameras[first].size, PATCH_PX)
    ).any():
        return None

    def patch(k, reach):
        offsets = np.stack(np.meshgrid(*[np.arange(-reach, reach + 1)] * 2), -1).reshape(-1, 2)
        xy = cameras[k].to_pixels(place + offsets * cameras[first].pixel_size) - 0.5
        grid = xy.reshape(2 * reach + 1, -1, 2).astype(np.float32)
        return cv2.remap(greys[k], grid, None, cv2.INTER_LINEAR)

    template = patch(first, PATCH_PX)
    for k, xy in seen.items():
        if min(*xy, *np.subtract(cameras[k].size, xy)) > PATCH_PX + SEARCH_PX:
            scores = cv2.matchTemplate(
                patch(k, PATCH_PX + SEARCH_PX), template, cv2.TM_CCOEFF_NORMED
            )
            _, best, _, at = cv2.minMaxLoc(scores)
            if best < 0.5:
                return None
            moved = place + (np.array(at) - SEARCH_PX) * cameras[first].pixel_size
            seen[k] = cameras[k].to_pixels(moved[None])[0]
    return seen


def painted(path, points):
    picture = PIL.Image.open(path)
    pen = ImageDraw.Draw(picture)
    for point in points:
        pen.circle(tuple(point), MARKER_PX, (235, 235, 225), (40, 35, 30), 7)
    return picture


def marker_model(data, folder):
    from wildtally.datasets.splits import Ledger, split_dataset
    from wildtally.datasets.validation import validate_study
    from wildtally.study.loading import build_study
    from wildtally.training.train import train_bundle

    rng, rows = np.random.default_rng(1), []
    (folder / "train").mkdir()
    for number, path in enumerate([path for one in FLIGHTS for path in photos_of(data, one)][::2]):
        points = (np.array(list(np.ndindex(4, 4))) + rng.uniform(0.15, 0.85, (16, 2))) * 250
        points, image = points[rng.random(16) < 0.6], folder / "train" / f"{number}.jpg"
        painted(path, points).crop((0, 0, 1000, 1000)).save(image, quality=90)
        rows += [(image, *point) for point in points]
    pd.DataFrame(rows, columns=["image", "x", "y"]).to_csv(folder / "points.csv", index=False)
    study = {"name": "markers", "task": "detection", "match_radius": "25 px", "overlap": "none"}
    study |= {"images": str(folder / "train"), "labels": str(folder / "points.csv")}
    dataset = validate_study(build_study(study | {"training": {"epochs": 8}})).dataset
    return train_bundle(split_dataset(dataset, Ledger())[0], on_epoch=lambda _: None).folder


def markers(data, folder):
    from wildtally import count

    model, rng = marker_model(data, folder), np.random.default_rng(0)
    for flight in FLIGHTS:
        layout = timed_layout(paths := photos_of(data, flight))[0]
        cameras = [layout.placements[photo].camera for photo in range(len(paths))]
        greys = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in paths]
        places, points = [], defaultdict(list)
        while len(places) < MARKERS:
            camera = cameras[rng.integers(len(cameras))]
            place = camera.to_ground(rng.random((1, 2)) * camera.size)[0]
            if any(np.linalg.norm(place - it) < 5 * MARKER_PX * camera.pixel_size for it in places):
                continue
            if seen := sightings_of(place, greys, cameras):
                places.append(place)
                for photo, xy in seen.items():
                    points[photo].append(xy)
        for tags in ("with", "without"):
            (photos := folder / f"{flight}-{tags}").mkdir()
            for photo, path in enumerate(paths):
                picture = painted(path, points[photo])
                kept = {
                    key: picture.info.get(key, b"") * (tags == "with") for key in ("exif", "xmp")
                }
                picture.save(photos / Path(path).name, quality=90, **kept)
            summary = count(model, photos, out=folder / f"{flight}-{tags}-counts")
            figures = {key: summary[key] for key in ("total", "sum_over_images", "complete")}
            print(f"{flight}, {MARKERS} markers, {tags} tags: {figures} {summary['overlap']}")


def tiles(data, folder):
    boxes = pd.read_csv(data / "seals" / "test" / "annotations_final_no.csv", header=None)
    total = false = unplaced = 0
    for _, frame in boxes.groupby(6):
        # One pair of tiles is the same picture.
        names = {int(name.split("-")[1].split("_")[0]): name for name in frame[0]}
        numbers = sorted(names)
        paths = [str(data / "seals" / "test" / names[number]) for number in numbers]
        layout = timed_layout(paths)[0]
        own = [frame.loc[frame[0] == names[number], 1:4].to_numpy(float) for number in numbers]
        total += distinct(layout, [(box[:, :2] + box[:, 2:]) / 2 for box in own])
        unplaced += len(layout.unplaced)
        for link in layout.links:
            if max(ends := [numbers[link.first], numbers[link.second]]) < 150:
                one, other = (complex(number % 15, -(number // 15)) * 360 for number in ends)
                false += abs(link.similarity()[1] * np.hypot(250, 250) - (one - other)) > 20
    print(f"seals: {len(boxes)} labels, {total} distinct, {false} false links, {unplaced} in doubt")

    for path in (data / "trees" / "images").iterdir():
        PIL.Image.fromarray(colours_of(path)).save(folder / f"{path.stem}.png", compress_level=1)
    paths = sorted(map(str, folder.glob("*.png")), key=name_order)
    started = time.process_time()
    is_separate, seconds = link_photos(paths) is None, time.process_time() - started
    linking._LEAST_SAMPLE = len(paths)
    links = [
        (Path(paths[it.first]).stem, Path(paths[it.second]).stem) for it in link_photos(paths).links
    ]
    print(f"trees: {len(paths)} tiles, separate: {is_separate}, in {seconds:.1f} s; links: {links}")


def colours_of(path):
    import rasterio

    with rasterio.open(path) as raster:
        return raster.read([1, 2, 3]).transpose(1, 2, 0)


def simulated_flight(n, folder, gps):
    """Small photos, since a photo's own cost does not depend on their number. Without GPS they
    have no times either, and their names are shuffled."""
    rng, size = np.random.default_rng(0), (200, 150)
    side_px = round(np.sqrt(n * np.prod(size) * 0.35 * 0.55) + 120)
    grey = (128 + 35 * noise(rng, side_px, 14, falloff=2.5)).clip(0, 255).astype(np.uint8)
    ground = Ground(np.dstack([grey] * 3), 0.1)
    cameras = list(ground.route(rng, size))
    cameras = cameras if gps else [cameras[k] for k in rng.permutation(len(cameras))]
    paths = [folder / f"{number:05}.jpg" for number in range(len(cameras))]
    for number, (camera, path) in enumerate(zip(cameras, paths, strict=True)):
        save_photo(ground.photograph(camera), path, true_tags(camera, number) if gps else None)
    animals = ground.to_map(rng.uniform(60, side_px - 60, (2 * n, 2)))
    points = []
    for camera in cameras:
        near = animals[abs(animals @ [1, 1j] - camera.centre) < 1.1 * abs(camera.reach)]
        xy = camera.to_pixels(near)
        points.append(xy[((xy > 0) & (xy < size)).all(axis=1)])
    return paths, points, animals


def growth(n, folder, gps):
    # Painting the ground takes memory that is not linking's.
    with ProcessPoolExecutor(1) as painter:
        paths, points, animals = painter.submit(simulated_flight, n, folder, gps).result()
    layout, seconds = timed_layout(list(map(str, paths)))
    started = time.process_time()
    total, sharing = distinct(layout, points), (time.process_time() - started) / len(paths)
    print(
        f"{len(paths)} photos: {1000 * seconds:.0f} ms each to link, "
        f"{1000 * sharing:.0f} to share, "
        f"{len(layout.planes())} plane, {total} of {len(animals)} animals, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("case", choices=["control", "markers", "tiles", "growth"])
    parser.add_argument("given", metavar="DATA or N")
    parser.add_argument("--gps", action="store_true")
    parser.add_argument("--keep", type=Path, help="A new folder, to look at the results in.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as passing:
        (folder := (options.keep or Path(passing)).absolute()).mkdir(exist_ok=True)
        os.environ["WILDTALLY_HOME"] = str(folder / "home")
        if options.case == "growth":
            growth(int(options.given), folder, options.gps)
        else:
            globals()[options.case](Path(options.given).absolute(), folder)


if __name__ == "__main__":
    main()

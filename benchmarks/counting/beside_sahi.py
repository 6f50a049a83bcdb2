"""Times `wildtally count` beside SAHI with YOLO26n, and on one core. It needs a quiet machine.

    python benchmarks/counting/beside_sahi.py DATA DETECTOR FOLDER [--only scene photos cores]

DATA holds the download `trees`, and DETECTOR is the folder of a model of them. FOLDER takes 3 GB
of imagery, which is written once.
"""

import argparse
import os
import sys
from pathlib import Path

from imagery import PHOTO_SIZE, write_photos, write_scene
from run import PEERS, PEERS_PYTHON, count, megapixels
from timing import timed

from wildtally.storage.files import whole


def compare(title, size_mpx, ours, peer_images, folder):
    (timing, summary), peer = ours, sahi(folder, *peer_images)
    print(f"{title}, {size_mpx:.0f} Mpx")
    print(f"  {summary['runtime']}: {size_mpx / timing.seconds:.1f} Mpx/s ({timing})")
    print(f"    {summary['total']:,.0f} points, {summary['drift']['regions']:,} regions flagged")
    print(f"  SAHI: {size_mpx / peer.seconds:.1f} Mpx/s ({peer})")
    print(
        f"  Ours is {peer.seconds / timing.seconds:.2f}×, or "
        f"{peer.last_number / timing.seconds:.2f}× without SAHI's start-up"
    )


def cached(*paths):
    """Read once, so that neither side waits for the disk."""
    for path in paths:
        with path.open("rb") as file:
            while file.read(2**24):
                pass
    return paths


def sahi(folder, *images):
    cached(*images)
    return timed(
        PEERS_PYTHON, PEERS / "sahi_yolo.py", folder / "yolo", folder / "sahi.csv", *images
    )


def scene(detector, folder):
    [path] = cached(folder / "imagery/scene.tif")
    compare(
        "A scene",
        megapixels(path),
        count(detector, path),
        [folder / "imagery/scene-rgb.tif"],
        folder,
    )


def photos(detector, folder):
    paths = cached(*sorted(folder.glob("imagery/photos/*")))
    ours = count(visible(detector, folder), folder / "imagery/photos", "--overlap", "none")
    size_mpx = len(paths) * PHOTO_SIZE[0] * PHOTO_SIZE[1] / 1e6
    compare(f"{len(paths)} JPEGs", size_mpx, ours, paths, folder)


def cores(detector, folder):
    every = os.sched_getaffinity(0)
    cached(folder / "imagery/scene.tif", *folder.glob("imagery/photos/*"))
    for title, *arguments in [
        ("The scene", detector, folder / "imagery/scene.tif"),
        ("The JPEGs", visible(detector, folder), folder / "imagery/photos", "--overlap", "none"),
    ]:
        timings = []
        for number in (1, 2):
            os.sched_setaffinity(0, sorted(every)[:number])
            timings.append(count(*arguments)[0])
        os.sched_setaffinity(0, every)
        one, two = timings
        print(f"{title}: {one.seconds / two.seconds:.2f}× on two cores ({two}) against one ({one})")


def visible(detector, folder):
    # In a process of its own, since a command's peak memory starts from its parent's.
    script = Path(__file__).with_name("visible.py")
    return timed(
        sys.executable, script, detector, folder / "imagery/photos", folder
    ).printed.strip()


def main():
    parts = {part.__name__: part for part in (scene, photos, cores)}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "detector", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", nargs="*", choices=parts, default=parts)
    parser.add_argument("--side-px", type=int, default=20_480)
    parser.add_argument("--photos", type=int, default=20)
    arguments = parser.parse_args()
    (folder := arguments.folder.absolute()).mkdir(parents=True, exist_ok=True)
    for name in ("OMP_NUM_THREADS", "WILDTALLY_PRECISION"):
        os.environ.pop(name, None)
    os.environ["WILDTALLY_HOME"] = str(folder / "workspace")
    if not (folder / "imagery").exists():
        tiles = sorted(arguments.data.glob("trees/images/*.tif"))
        with whole(folder / "imagery") as draft:
            draft.mkdir()
            write_scene(tiles, arguments.side_px, draft / "scene.tif")
            write_scene(tiles, arguments.side_px, draft / "scene-rgb.tif", bands=3)
            write_photos(tiles, arguments.photos, draft / "photos")
    if not (folder / "yolo").exists():
        sahi(folder)
    sys.stdout.reconfigure(line_buffering=True)
    for name in arguments.only:
        parts[name](arguments.detector, folder)


if __name__ == "__main__":
    main()

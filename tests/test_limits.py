"""Input past each limit of docs/data.md, at its true size, in a process of little memory."""

import json
import resource
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import pytest
import rasterio

MEMORY_BYTES = 1200 * 2**20
MODEL = Path(__file__).parent / "stored/format-1/regression"
# One process takes every case, since each would spend longer on its imports than on its work.
RUN_EACH = """
import contextlib, io, json, sys
from wildtally.cli.main import main

answers = {}
for case, sys.argv[1:] in json.load(sys.stdin).items():
    with contextlib.redirect_stderr(said := io.StringIO()), contextlib.redirect_stdout(said):
        try:
            main()
        except BaseException as end:
            answers[case] = [getattr(end, "code", repr(end)), " ".join(said.getvalue().split())]
print(json.dumps(answers))
"""


def text(content):
    return lambda path: path.write_text(content())


def sparse(path):
    with path.open("wb") as file:
        file.truncate(8 * 2**30)


def workbook(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(257 * 2**20))


def photo(path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(b"\0")))


def one_tile(path):
    side = {"width": 32768, "height": 32768, "blockxsize": 32768, "blockysize": 16384}
    options = {"count": 3, "dtype": "uint8", "tiled": True, "sparse_ok": True, "compress": "lzw"}
    rasterio.open(path, "w", **side, **options).close()


def header_alone(width, height, block):
    sides = {"width": width, "height": height, "blockxsize": block[0], "blockysize": block[1]}
    options = {"count": 3, "dtype": "uint8", "tiled": True, "sparse_ok": True, "compress": "lzw"}
    return lambda path: rasterio.open(path, "w", **sides, **options).close()


def endless_mosaic(path):
    source = f'<SourceFilename relativeToVRT="1">{path.name}</SourceFilename>'
    band = f'<VRTRasterBand dataType="Byte"><SimpleSource>{source}</SimpleSource></VRTRasterBand>'
    path.write_text(f'<VRTDataset rasterXSize="64" rasterYSize="64">{band * 3}</VRTDataset>')


def laughs():
    return "a0: &a0 [ha]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


def wide():
    return f"image,count,{','.join(f'c{n}' for n in range(98))}\n" + f"{'10,' * 99}1\n" * 310_000


CASES = {
    "large.yaml": (sparse, "limit of 1 MiB"),
    "aliases.yaml": (text(laughs), "limit of 30 aliases"),
    "nested.yaml": (text(lambda: "name: " + "[" * 100_000), "nested too deeply"),
    "large.csv": (sparse, "limit of 256 MiB"),
    "long.csv": (text(lambda: "image,count\n" + "a,1\n" * 2_000_001), "2,000,000 rows"),
    "wide.csv": (text(wide), "30,000,000 cells"),
    "unpacks.xlsx": (workbook, "too large a workbook"),
    "nested.json": (text(lambda: "[" * 1_000_000), "nested"),
    "nested.xml": (text(lambda: "<a>" * 1_000_000 + "</a>" * 1_000_000), "nested.xml"),
    "large.png": (photo, "300,000,000 pixels"),
    "tile.tif": (one_tile, "tile"),
    "wide.tif": (header_alone(20_000_000, 64, (2**19, 64)), "1,000,000 along a side"),
    "hollow.tif": (header_alone(900_000, 900_000, (8192, 8192)), "claims 900,000 × 900,000"),
    "endless.vrt": (endless_mosaic, "deep"),
}


def command(path):
    if path.suffix == ".yaml":
        return ["validate", path]
    if path.suffix in (".png", ".tif", ".vrt"):
        return ["count", MODEL, path, "--out", f"{path}-counts"]
    return ["score", path, path]


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (make, _) in CASES.items():
        make(folder / name)
    done = subprocess.run(
        [sys.executable, "-c", RUN_EACH],
        input=json.dumps({name: command(folder / name) for name in CASES}, default=str),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES,) * 2),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("name", CASES)
def test_input_past_a_limit_is_refused_within_the_cap_on_memory(answers, name):
    status, said = answers[name]
    assert status == 1
    assert CASES[name][1] in said

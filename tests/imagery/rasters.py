"""Small images for tests to read."""

import numpy as np
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC

from wildtally.imagery.files import open_image
from wildtally.imagery.image import Image, ImageFacts, ImageFiles, Pixels

UTM = "EPSG:32721"
HALF_METRE = (0.5, 0, 500_000, 0, -0.5, 4_000_000)


def noise(height, width, bands, dtype="uint8", seed=0):
    return np.random.default_rng(seed).integers(2, 250, (height, width, bands)).astype(dtype)


def write_raster(path, values, *, crs=UTM, transform=HALF_METRE, names=(), tags=(), **options):
    height, width, count = values.shape
    profile = {"width": width, "height": height, "count": count, "dtype": values.dtype}
    place = {"crs": crs, "transform": rasterio.Affine(*transform)} if crs else {}
    with rasterio.open(path, "w", **profile, **place, **options) as raster:
        if tags:
            raster.colorinterp = [ColorInterp[tag] for tag in tags]
        raster.write(values.transpose(2, 0, 1))
        for index, name in enumerate(names, start=1):
            raster.set_band_description(index, name)
    return str(path)


def read_all(path, *, pan=None, **options):
    with open_image(ImageFiles(str(path), pan), **options) as image:
        return image.facts, image.read(image.facts.extent)


class ArrayImage(Image):
    def __init__(self, values, valid=None, bands=None):
        height, width, count = values.shape
        bands = bands or tuple(f"band{number + 1}" for number in range(count))
        self.facts = ImageFacts(width, height, bands, values.dtype.name, None)
        self.values, self.valid, self.reads = values, valid, []

    def _read_inside(self, window):
        self.reads.append(window)
        part = window.within(self.facts.extent)
        valid = None if self.valid is None else self.valid[part].copy()
        return Pixels.masked(self.values[part].copy(), valid)


def write_unrectified(path, values, **placing):
    """With `gcps` and their `crs`, or `rpcs`, in place of a grid."""
    height, width, count = values.shape
    profile = {"width": width, "height": height, "count": count, "dtype": values.dtype}
    with rasterio.open(path, "w", **profile, **placing) as raster:
        raster.write(values.transpose(2, 0, 1))
    return str(path)


def control_points(side, *, col=0, bend_m=0):
    """Of a square of half-metre pixels, `col` pixels east of HALF_METRE's corner."""
    corners = [(0, 0, 0), (side, 0, 0), (0, side, 0), (side, side, bend_m)]
    gcps = [
        GroundControlPoint(y, x, 500_000 + (col + x) / 2 + bend, 4_000_000 - y / 2)
        for x, y, bend in corners
    ]
    return {"gcps": gcps, "crs": UTM}


def camera_model(side, *, col=0):
    """Of a square on the equator, whose pixels are 0.00001° across."""
    half, terms = side / 2, np.eye(20)
    rpcs = RPC(
        height_off=0,
        height_scale=100,
        lat_off=0,
        lat_scale=half * 1e-5,
        long_off=10 + col * 1e-5,
        long_scale=half * 1e-5,
        line_off=half,
        line_scale=half,
        samp_off=half,
        samp_scale=half,
        line_num_coeff=(-terms[2]).tolist(),
        line_den_coeff=terms[0].tolist(),
        samp_num_coeff=terms[1].tolist(),
        samp_den_coeff=terms[0].tolist(),
    )
    return {"rpcs": rpcs}

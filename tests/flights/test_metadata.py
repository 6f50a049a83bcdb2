import numpy as np
import PIL.Image
import pytest
from PIL.ExifTags import IFD

from wildtally.flights.metadata import Tags, read_tags
from wildtally.onboarding.synthetic.drone import save_photo

GREY = np.full((30, 40, 3), 100, np.uint8)


def test_tags_are_read_as_they_were_written(tmp_path):
    save_photo(GREY, path := tmp_path / "a.jpg", Tags("X", 1.7e9, (-70.25, -33.5), 40, -132, 5))
    tags = read_tags(str(path))
    assert (tags.camera, tags.time_s, tags.heading_deg, tags.tilt_deg) == ("X", 1.7e9, -132, 5)
    assert tags.position == pytest.approx((-70.25, -33.5))
    assert tags.resolution_m == pytest.approx(40 / 24 * 43.267 / 50, rel=1e-4)


@pytest.mark.parametrize(
    "tags", [Tags(height_m=-12), Tags(height_m=0.3), Tags(height_m=40, tilt_deg=45)]
)
def test_a_height_below_the_take_off_or_an_oblique_view_gives_no_resolution(tags, tmp_path):
    save_photo(GREY, path := tmp_path / "a.jpg", tags)
    assert read_tags(str(path)).resolution_m is None


@pytest.mark.parametrize(
    "gps", [{2: (0, 0, 0), 4: (0, 0, 0)}, {2: (91, 0, 0), 4: (5, 0, 0)}, {2: (52, 0, 0)}]
)
def test_a_receiver_without_a_fix_gives_no_position(gps, tmp_path):
    exif = PIL.Image.Exif()
    exif[IFD.GPSInfo] = gps
    PIL.Image.fromarray(GREY).save(path := tmp_path / "a.jpg", exif=exif)
    assert read_tags(str(path)) == Tags()


def test_xmp_may_hold_elements_and_ratios(tmp_path):
    xmp = b"<Camera:AboveGroundAltitude>1205/10</Camera:AboveGroundAltitude>"
    xmp += b"<Camera:Yaw>0</Camera:Yaw>"
    PIL.Image.fromarray(GREY).save(path := tmp_path / "a.jpg", xmp=xmp)
    assert read_tags(str(path)) == Tags(height_m=120.5, heading_deg=0)


def test_a_real_drone_s_resolution(reference_data):
    tags = read_tags(str(reference_data / "flights/brighton-beach/images/DJI_0025.JPG"))
    assert tags.resolution_m == pytest.approx(0.033, rel=0.06)

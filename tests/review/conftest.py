import pytest

from tests.review.counts import write_count, write_photos


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos")


@pytest.fixture
def counts(tmp_path, photos):
    return write_count(tmp_path / "counts", photos)

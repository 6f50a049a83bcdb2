import numpy as np
import pandas as pd
import PIL.Image

from tests.imagery.rasters import write_raster


def test_a_survey_on_another_value_scale_is_incomplete_until_its_table_says_so(archive):
    photo = next(archive.folder.glob("archive/2023/bay/a/*.jpg"))
    values = np.array(PIL.Image.open(photo)).astype(np.uint16) * 256
    flown = pd.DataFrame(
        {"image": [photo, write_raster(archive.folder / "a.tif", values, crs=None)]}
    )
    flown = flown.assign(site="bay", season=["2023", "2024"])
    for scale, is_complete in [(1 / 4096, False), (1 / 256, True), (1 / 4096, False)]:
        flown.assign(value_scale=[None, scale]).to_csv(archive.folder / "flown.csv", index=False)
        archive.run("surveys=flown.csv")
        earlier, later = archive.rows().values()
        assert (later["status"] == "complete") == is_complete
        assert (later["total"] == earlier["total"]) == is_complete


def test_two_visits_within_a_season_fail_and_are_not_counted_again(archive, inferred):
    photos = sorted(archive.folder.glob("archive/2023/bay/a/*.jpg"))
    (folder := archive.folder / "scenes/2024/bay").mkdir(parents=True)
    for day, photo in zip(("2024-11-03", "2024-11-20"), photos, strict=False):
        write_raster(folder / f"{day}.tif", np.array(PIL.Image.open(photo)))
    for _ in range(2):
        archive.run("surveys=scenes/{season}/{site}/*.tif")
        assert archive.rows()["2024/bay"]["status"] != "complete"
    assert len(inferred) == 2

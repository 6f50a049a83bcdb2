"""What a study's image table must satisfy, as a Great Expectations suite."""

import pandas as pd

from wildtally.datasets.inspection import FLAT

MAX_COUNT = 10_000_000


def check_images(images: pd.DataFrame) -> list[str]:
    """A message for each row and expectation that it fails."""
    # It takes seconds to load, which the steps that only read a validation's result are spared.
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    readable = images[images["problem"] == ""]
    usual_bands = readable["bands"].mode().get(0, "")
    usual_dtype = readable["dtype"].mode().get(0, "")
    spelt = images["site"].groupby(images["site"].str.casefold()).transform("first")
    facts = images.assign(
        fraction=images["count"] % 1,
        bands=readable["bands"],
        dtype=readable["dtype"],
        picture_clash=_clashes(readable[~is_void(readable)], "picture"),
        site_spelt=spelt.where(spelt != images["site"]),
        group_clash=_clashes(images[images["group"] != ""], "group"),
    )
    between = gx.expectations.ExpectColumnValuesToBeBetween
    among = gx.expectations.ExpectColumnValuesToBeInSet
    absent = gx.expectations.ExpectColumnValuesToBeNull
    suite = [
        (among(column="problem", value_set=[""]), "{problem}"),
        (between(column="count", min_value=0), "the count of {image} is negative ({count:g})"),
        (
            between(column="count", max_value=MAX_COUNT),
            "the count of {image} is too high ({count:g})",
        ),
        (between(column="fraction", max_value=0), "the count of {image} is not whole ({count:g})"),
        (
            among(column="bands", value_set=[usual_bands]),
            "{image} has the bands {bands}, and most images have {usual_bands}",
        ),
        (
            among(column="dtype", value_set=[usual_dtype]),
            "{image} holds {dtype} values, and most images hold {usual_dtype}",
        ),
        (
            absent(column="site_spelt"),
            "the site {site!r} is {site_spelt!r} above: spell it one way",
        ),
        (
            absent(column="picture_clash"),
            "{image} ({split}) is the same picture as {picture_clash}",
        ),
        (
            absent(column="group_clash"),
            "{image} ({split}) shares the group {group!r} with {group_clash}",
        ),
    ]
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("study").add_dataframe_asset("images")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": facts})

    failures = []
    for expectation, message in suite:
        outcome = batch.validate(expectation, result_format="COMPLETE")
        for row in outcome.result["unexpected_index_list"]:
            values = facts.loc[row].to_dict()
            text = message.format(**values, usual_bands=usual_bands, usual_dtype=usual_dtype)
            failures.append((row, located(values["origin"], text)))
    return [text for _, text in sorted(failures)]


def is_void(images: pd.DataFrame) -> pd.Series:
    """Flat, empty tiles are alike without being views of one place."""
    return images["picture"].str.startswith(FLAT) & ~(images["count"] > 0)


def _clashes(images: pd.DataFrame, key: str) -> pd.Series:
    """For a row whose split is not that of the first row with its `key`, that first row."""
    chosen = images[images["split"] != ""]
    first = chosen.groupby(key)[["image", "split", "origin"]].transform("first")
    where = first["origin"].where(first["origin"] == "", "; " + first["origin"])
    described = first["image"] + " (" + first["split"] + where + ")"
    return described[first["split"] != chosen["split"]]


def located(origin: str, message: str) -> str:
    return f"{origin}: {message}" if origin else message

"""The stated version of each method whose results are kept and reused.

A result is kept under a digest of its inputs and of the versions that bear on it. Raise a version
whenever the same inputs would give another result, or the earlier result goes on being reused.
"""

DATA_VERSION = 3
"""What is read from image and label files: their facts, their pixels and the ground truth."""

FIT_VERSION = 4
"""From split data to a bundle: examples, network, training, threshold and drift profile."""

COUNT_VERSION = 3
"""From a bundle and imagery to a count folder. Raising it has every archive counted again."""

LINK_VERSION = 1
"""From photos to the links between those that overlap. Raise the count's version with it."""

STATISTICS_VERSION = 2
"""From counts to figures: a model's evaluation, and an audit's estimate."""

VERSIONS = {
    "data": DATA_VERSION,
    "fit": FIT_VERSION,
    "count": COUNT_VERSION,
    "statistics": STATISTICS_VERSION,
}

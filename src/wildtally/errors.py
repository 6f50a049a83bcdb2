"""Faults that the user can put right. They are shown as a message, without a traceback."""


class WildtallyError(Exception):
    """Bad input or settings. The message names the cause and, where it can, the cure."""


class ImageError(WildtallyError):
    """One image cannot be counted. It costs that image, and the work goes on."""


class GraphError(WildtallyError):
    """A model's graph cannot be read or compiled."""


class StoreError(WildtallyError):
    """S3 or MLflow refuses or does not answer. It fails the work, and never just one image."""


def explain(error: WildtallyError | OSError) -> str:
    """
    >>> explain(OSError(28, "No space left on device", "counts.csv"))
    'No space left on device: counts.csv'
    """
    if isinstance(error, OSError) and error.strerror:
        return ": ".join(str(part) for part in (error.strerror, error.filename) if part)
    return str(error)

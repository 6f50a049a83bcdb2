"""How a season's figures are written, in the report and in the terminal."""

import math
from collections.abc import Mapping

from wildtally.reports.page import UNDEFINED, total_text

_RETRAINING = {
    "off": "Retraining is switched off.",
    "no new labels": "The labels are not new, so nothing was trained.",
    "promoted": "The labels were new, and the model trained on them was promoted.",
    "refused": "The labels were new, and the model trained on them was not promoted.",
    "failed": "Retraining failed, and the next run tries again.",
}


def audited_text(total: float | None, low: float, high: float) -> str:
    """Limits are rounded outwards, so that a narrow interval does not read as none.

    >>> audited_text(1203.4, 1100.7, 1350.2)
    '1,203 (1,100 to 1,351)'
    """
    if total is None:
        return UNDEFINED
    return f"{total_text(total)} ({math.floor(low):,} to {math.ceil(high):,})"


def retraining_text(retraining: Mapping[str, str]) -> str:
    reason = "" if retraining["status"] == "failed" else retraining["reason"]
    return f"{_RETRAINING[retraining['status']]} {reason}".strip()

"""What one tab shows at a moment, in plain values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import shapely

from wildtally.imagery.geo import Window
from wildtally.review.clicks import Item, Verdict
from wildtally.review.jobs import Status
from wildtally.review.session import Tab

ROWS = 200
"""On one page of the list."""


@dataclass(frozen=True)
class Row:
    item: Item
    caption: str
    verdict: Verdict
    is_current: bool


@dataclass(frozen=True)
class Screen:
    status: Status
    done: int
    total: int
    rows: Sequence[Row]
    rows_before: int
    rows_after: int
    heading: str = ""
    caption: str = ""
    counts: Sequence[int] = ()
    """By class."""
    verdict: Verdict = "open"
    check_text: str = ""
    share_read: float = 1.0

    @classmethod
    def of(cls, tab: Tab, search: str = "", pages_on: int = 0) -> "Screen":
        """The list shows the page with the open item, or one that is `pages_on` from it."""
        job, items, position = tab.job, tab.items, tab.position
        verdicts = [job.verdict(item) for item in items]
        found: Sequence[int] = range(len(items))
        if search := search.casefold():
            found = [n for n in found if search in items[n].name.casefold()]
        page = pages_on + (0 if search else max(position, 0) // ROWS)
        first = max(min(page, (len(found) - 1) // ROWS), 0) * ROWS
        listed = found[first : first + ROWS]
        rows = [
            Row(items[n], job.caption(items[n], tab.order), verdicts[n], n == position)
            for n in listed
        ]
        done, after = len(items) - verdicts.count("open"), len(found) - first - len(rows)
        screen = cls(tab.session.status(), done, len(items), rows, first, after)
        if tab.item is None:
            return screen
        screen = replace(
            screen, heading=tab.item.name, caption=f"{position + 1:,} of {len(items):,}"
        )
        if (editor := tab.editor) is None:
            return screen
        own, counts, caption = editor.verdicts(), editor.counts(), screen.caption
        if len(editor.squares) > 1:
            checked = sum(own.get(square) == "checked" for square in editor.squares)
            caption += f" · {checked:,} of {len(editor.squares):,} squares checked"
        pyramid = tab.session.pyramid(tab.session.offer(tab.item))
        return replace(
            screen,
            caption=caption,
            counts=[counts[kind] for kind in job.classes] if job.classes[1:] else [counts.total()],
            verdict=job.verdict(tab.item),
            check_text=_check_text(len(tab.squares_in_view()), len(editor.squares)),
            share_read=pyramid.share_read if pyramid else 1,
        )


def _check_text(in_view: int, squares: int) -> str:
    """
    >>> _check_text(1, 1), _check_text(2, 6), _check_text(0, 6)
    ('Mark as checked', 'Mark 2 squares as checked', 'Go to the next square')
    """
    if not in_view:
        return "Go to the next square" if squares else "Go on"
    if in_view == squares:
        return "Mark as checked"
    return "Mark this square as checked" if in_view == 1 else f"Mark {in_view} squares as checked"


def image_of(tab: Tab, item: Item) -> dict[str, Any]:
    """What the viewer needs to ask for an item's tiles."""
    pyramid = tab.session.pyramid(name := tab.session.offer(item))
    assert pyramid
    extent = pyramid.facts.extent
    return {
        "name": name,
        "extent": corners(extent),
        "window": corners(item.window or extent),
        "levels": pyramid.levels,
        "isSlow": pyramid.is_slow_from_afar and not item.window,
        "hasHeat": bool(tab.job.heat_map(item)),
    }


def ground_of(tab: Tab) -> dict[str, Any]:
    """The outlines that are drawn over the item that is open."""
    assert tab.editor
    editor = tab.editor
    parts = shapely.get_parts(editor.ground)
    rings = shapely.get_rings(parts[shapely.area(parts) > 0])
    is_whole = editor.ground.area >= editor.facts.width * editor.facts.height
    return {
        "rings": None if is_whole else [shapely.get_coordinates(one).tolist() for one in rings],
        "squares": list(map(corners, editor.squares)) if len(editor.squares) > 1 else [],
        "flagged": list(map(corners, tab.job.flagged_regions(editor.item))),
    }


def marks_of(tab: Tab) -> dict[str, Any]:
    """For the view and a margin around it, so that a short pan shows no gap."""
    assert tab.editor
    assert tab.view
    seen, editor = tab.view.window, tab.editor
    marks, cell_px = tab.marks(seen.grown(max(seen.width, seen.height) // 4), tab.view.scale)
    is_cut = len(editor.squares) > 1
    checked = [square for square, verdict in editor.verdicts().items() if verdict == "checked"]
    return {
        "marks": marks.ravel().astype(float).round(2).tolist(),
        "cell": cell_px,
        "checked": list(map(corners, checked)) * is_cut,
        "chosen": list(map(corners, tab.squares_in_view())) * is_cut,
    }


def corners(window: Window) -> list[int]:
    return [window.col, window.row, window.right, window.bottom]

"""The page's layout, and the passing of actions from the browser to a `Tab`.

A point is drawn only once it is saved, so what a person sees is what a crash would leave.
"""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from nicegui import ui
from nicegui.events import GenericEventArguments

from wildtally.errors import WildtallyError, explain
from wildtally.imagery.geo import Window
from wildtally.review.jobs import Status
from wildtally.review.screen import Screen, corners, ground_of, image_of, marks_of
from wildtally.review.session import Session, Tab, View

TILES = "/tiles"
_POLL_S = 0.5
_TIMES_REDRAWN = 25
# Bright on sand, water and forest alike. Classes also differ in shape.
_COLOURS = ("#ffd400", "#22e0ff", "#ff5ec8", "#7dff5a", "#ff8a2a", "#b79bff", "#ffffff", "#ff5252")
_SHAPES = "○□△◇"
_TICKS = {"open": "", "checked": "✓", "unusable": "⊘"}

# The action, its keys as the browser names them, and what the help says.
_KEYS: list[tuple[str, tuple[str, ...], str]] = [
    ("click", ("Click", "Space"), "Add a point, or remove the one under the pointer"),
    ("add", ("A",), "Add a point, however close to another"),
    ("remove", ("Right click", "X", "Delete"), "Remove the point under the pointer"),
    ("remove_within", ("Shift+drag",), "Remove every point in a box"),
    ("choose", ("1 … 9",), "Choose the class"),
    ("next_class", ("K",), "Choose the next class"),
    ("reclass", ("Shift+click", "C"), "Give the point under the pointer the chosen class"),
    ("undo", ("Z",), "Undo"),
    ("redo", ("Y",), "Redo"),
    ("check", ("Enter",), "Mark as checked, and go on"),
    ("empty", ("E",), "The same for an image with no animals"),
    ("uncheck", ("U",), "Take the mark back"),
    ("unusable", ("I",), "The animals cannot be made out"),
    ("next", ("N", "PageDown"), "Next image"),
    ("previous", ("P", "PageUp"), "Previous image"),
    ("order", ("O",), "Change the order of the images"),
    ("search", ("/",), "Find an image by its name"),
    ("pan", ("Drag", "← ↑ → ↓"), "Pan. Until the mouse moves, keys then act on the middle"),
    ("zoom_in", ("Wheel", "+", "="), "Zoom in"),
    ("zoom_out", ("-",), "Zoom out"),
    ("fit", ("F",), "Fit the image to the window"),
    ("hide", ("H",), "Hide or show the points"),
    ("heat", ("M",), "Hide or show the heat map"),
    ("size", ("S",), "Change the size of the points"),
    ("brighten", ("B",), "Change the brightness and contrast"),
    ("sequel", ("G",), "Go on to what follows a finished job"),
    ("help", ("?",), "Show these keys"),
]


class Viewer(ui.element, component="viewer.js"):
    """The image and its points, on the Leaflet that NiceGUI ships."""

    def __init__(self) -> None:
        super().__init__()
        self.add_resource(Path(inspect.getfile(ui.leaflet)).parent / "dist")
        keys = {key.lower(): action for action, names, _ in _KEYS for key in names}
        self.props.update(keys=keys, colours=_COLOURS, tiles=TILES)


class ImageList(ui.element, component="list.js"):
    def show(self, screen: Screen) -> None:
        rows = screen.rows
        props = {
            "rows": [
                [_TICKS[row.verdict], _shortened(row.item.name), row.item.name, row.caption]
                for row in rows
            ],
            "current": next((number for number, row in enumerate(rows) if row.is_current), -1),
            "before": f"{screen.rows_before:,}" * (screen.rows_before > 0),
            "after": f"{screen.rows_after:,}" * (screen.rows_after > 0),
        }
        if any(self.props.get(name) != value for name, value in props.items()):
            self.props.update(props)


@dataclass(frozen=True)
class _Update:
    screen: Screen
    calls: list[tuple[str, Any]]
    """The viewer's methods, each with its argument."""


class Page:
    def __init__(self, session: Session, first_name: str, secret: str) -> None:
        self._query = {"token": secret}
        self._session, self._tab, self._first_name = session, Tab(session), first_name
        self._client = ui.context.client
        self._turn = asyncio.Lock()  # Clicks are dealt with in the order in which they were made.
        self._screen: Screen | None = None
        self._shown: object = None
        self._showing = self._pages_on = 0
        self._drawn: object = None
        self._polled: object = None
        ui.page_title(f"{self._tab.job.title} · wildtally")
        ui.add_css(Path(__file__).with_name("page.css"))
        ui.colors(primary="#2f7d5b", dark="#1d2126", dark_page="#14171a")
        with _box("side"):
            self._build_side()
        with _box("main"):
            self._build_bar()
            with _box("stage"):
                self._viewer = Viewer().on("act", self._on_action)
                self._summary = _box("summary")
            self._build_foot()
        self._build_help()
        self._timer = ui.timer(_POLL_S, self._poll, immediate=False)

    def _build_side(self) -> None:
        job = self._tab.job
        ui.label(job.title).classes("title")
        self._panel = _box("panel")
        with _box("progress"):
            self._progress_text = ui.label().classes("progress-text")
            # A spinner would keep the browser drawing, at the cost of the work that it waits for.
            self._busy = ui.label("working…")
        self._progress = ui.linear_progress(0, show_value=False, size="5px").props("rounded")
        self._order = ui.toggle(list(job.orders), value=self._tab.order or None).classes("orders")
        self._order.props("dense no-caps spread unelevated").set_visibility(len(job.orders) > 1)
        self._order.on_value_change(lambda event: self._act(partial(self._tab.sort, event.value)))
        self._search = ui.input(placeholder="Find an image")
        self._search.props("dense outlined clearable").classes("search")
        self._search.on_value_change(lambda: self._act(partial(self._turn_list, None)))
        self._search.on("keydown.enter", lambda: self._act(partial(self._open_row, 0)))
        self._list = ImageList()
        self._list.on("choose", lambda event: self._act(partial(self._open_row, event.args)))
        self._list.on("shift", lambda event: self._act(partial(self._turn_list, event.args)))
        observer = ui.input("Your name, for the labels", value=job.clicks.observer)
        observer.props("dense borderless maxlength=80").classes("observer")
        observer.on_value_change(lambda event: self._sign(event.value))

    def _build_bar(self) -> None:
        with _box("bar"):
            self._tool("chevron_left", "previous")
            self._tool("chevron_right", "next")
            with _box("heading"):
                self._heading = ui.label().classes("name")
                self._caption = ui.label().classes("note")
            self._verdict = ui.label().classes("verdict")
            ui.space()
            with _box("tools") as self._tools:
                for icon, action in [("undo", "undo"), ("redo", "redo"), ("fit_screen", "fit")]:
                    self._tool(icon, action)
                self._tool("visibility", "hide")
                self._tool("brightness_6", "brighten")
                self._tool("local_fire_department", "heat").set_visibility(self._tab.job.has_heat)
            self._tool("keyboard", "help")

    def _build_foot(self) -> None:
        job = self._tab.job
        with _box("foot") as self._foot:
            self._classes: list[tuple[ui.element, ui.label]] = []
            with _box("classes"):
                for number, kind in enumerate(job.classes):
                    with _box("class") as chip:
                        shape = ui.label(_SHAPES[number % len(_SHAPES)]).classes("shape")
                        shape.style(f"color: {_COLOURS[number % len(_COLOURS)]}")
                        ui.label(kind if len(job.classes) > 1 else "Points")
                        self._classes.append((chip, ui.label().classes("count")))
                        if len(job.classes) > 1 and number < 9:
                            ui.label(str(number + 1)).classes("key")
                    chip.on("click", partial(self._act, partial(self._choose, number)), [])
            ui.label(job.instructions).classes("instructions")
            self._unusable = self._button("Unusable", "unusable").props("flat color=grey-4")
            self._unusable.set_visibility(job.allows_unusable)
            self._uncheck = self._button("Uncheck", "uncheck").props("flat color=grey-4")
            self._check = self._button("", "check").classes("check")

    def _build_help(self) -> None:
        job = self._tab.job
        left_out = {"sequel"} if job.allows_unusable else {"sequel", "unusable"}
        left_out |= {"choose", "next_class", "reclass"} if len(job.classes) < 2 else set()
        left_out |= set() if job.orders else {"order"}
        left_out |= set() if job.has_heat else {"heat"}
        with ui.dialog() as self._help, ui.card().classes("help"):
            for action, keys, text in _KEYS:
                if action not in left_out:
                    with _box("line"):
                        with _box("keys"):
                            for key in keys:
                                ui.label(key).classes("key")
                        ui.label(text)
            ui.label(
                "A ring is the model's point, and a broken ring one that it is unsure of. A filled "
                "point is a person's, and a cross was removed. A grey one is counted in another "
                "photo. Dimmed ground is not to be counted, and an orange frame shows drift."
            ).classes("legend")

    def _tool(self, icon: str, action: str) -> ui.button:
        _, keys, text = next(row for row in _KEYS if row[0] == action)
        button = ui.button(icon=icon, color=None, on_click=partial(self._press, action))
        button.props.update({"aria-label": text, "title": f"{text} ({keys[0]})"})
        return button.props("flat dense round")

    def _button(self, text: str, action: str) -> ui.button:
        with ui.button(text, on_click=partial(self._press, action)) as button:
            ui.label(next(keys[0] for name, keys, _ in _KEYS if name == action)).classes("key")
        return button.props("no-caps unelevated no-wrap")

    def _press(self, action: str) -> None:
        self._viewer.run_method("press", action)

    async def _on_action(self, event: GenericEventArguments) -> None:
        said: dict[str, Any] = event.args
        if said["action"] == "help":
            self._help.set_value(not self._help.value)
        elif said["action"] == "heat":
            self._warn("This image has no heat map. `count --heat-maps` writes them.")
        elif said["action"] == "search":
            self._search.run_method("focus")
        elif said["action"] == "order" and (orders := self._tab.job.orders):
            self._order.set_value(orders[(orders.index(self._tab.order) + 1) % len(orders)])
        else:
            await self._act(partial(self._dispatch, said))

    def _dispatch(self, said: dict[str, Any]) -> None:
        tab, classes = self._tab, self._tab.job.classes
        # A click on an image that has since been left must not land on the next.
        is_current = said.get("showing") == self._showing and tab.item is not None
        if is_current and "view" in said:
            tab.view = View(_window(said["view"]), said["scale"])
        x, y = said.get("at", (0, 0))
        match said["action"]:
            case "view":
                self._drawn = None
            case "start":
                tab.start(self._first_name)
            case "next" | "previous" as action:
                tab.step(1 if action == "next" else -1)
            case "undo":
                tab.undo()
            case "redo":
                tab.redo()
            case "choose":
                self._choose(said["number"])
            case "next_class":
                self._choose((classes.index(tab.kind) + 1) % len(classes))
            case "sequel":
                self._session.go_on(tab.job)
            case "check" if tab.item is None:
                tab.resume()
            case _ if not is_current:
                pass
            case "add":
                tab.add(x, y)
            case "click":
                tab.click(x, y, said["reach"])
            case "remove":
                tab.remove(x, y, said["reach"])
            case "reclass":
                tab.reclass(x, y, said["reach"])
            case "remove_within":
                tab.remove_within(_window(said["box"]))
            case "check":
                tab.check()
            case "empty" if tab.editor and not tab.editor.counts().total():
                tab.check(is_empty=True)
            case "uncheck":
                tab.uncheck()
            case "unusable" if tab.job.allows_unusable:
                tab.check("unusable")

    def _choose(self, number: int) -> None:
        if number < len(self._tab.job.classes):
            self._tab.kind = self._tab.job.classes[number]

    def _open_row(self, number: int) -> None:
        if self._screen and number < len(self._screen.rows):
            self._tab.open(self._screen.rows[number].item)

    def _turn_list(self, pages: int | None) -> None:
        self._pages_on = 0 if pages is None else self._pages_on + pages

    def _sign(self, name: str | None) -> None:
        if name and name.strip():
            self._tab.job.clicks.observer = name.strip()

    async def _poll(self) -> None:
        """Show what other tabs and the job's own work have changed."""
        if self._screen and not self._turn.locked():
            await self._act(only_if_changed=True)

    async def _act(
        self, action: Callable[[], object] = lambda: None, *, only_if_changed: bool = False
    ) -> None:
        async with self._turn:
            try:
                await asyncio.to_thread(action)
            except (WildtallyError, OSError) as error:
                self._warn(f"Not saved. {explain(error)}")
            if self._session.job is not self._tab.job:
                self._start_afresh()
                return
            try:
                if update := await asyncio.to_thread(self._update, only_if_changed):
                    self._show(update)
            except (WildtallyError, OSError) as error:
                self._warn(explain(error))
                return
        if update and any(method == "show" for method, _ in update.calls):
            self._viewer.run_method("preload", await asyncio.to_thread(self._upcoming))

    def _start_afresh(self) -> None:
        """The job has given way to its sequel, whose page has other controls."""
        if self._timer.active:
            self._timer.deactivate()
            with self._client:
                ui.navigate.to(f"/?{urlencode(self._query)}")

    def _warn(self, text: str) -> None:
        with self._client:
            ui.notify(text, type="warning", position="top")

    def _update(self, only_if_changed: bool) -> _Update | None:
        tab, session, calls = self._tab, self._session, list[tuple[str, Any]]()
        pyramid = session.pyramid(session.offer(tab.editor.item)) if tab.editor else None
        progress = int(pyramid.share_read * _TIMES_REDRAWN) if pyramid else 0
        state = tab.job.clicks.revision, len(tab.items), session.status(), progress
        if only_if_changed and state == self._polled:
            return None
        if tab.item is None and self._screen and self._screen.done == self._screen.total:
            tab.resume()  # The job has found more to do.
        self._polled = state
        if (shown := tab.editor or (tab.item, tab.problem)) != self._shown:
            self._shown, self._showing, self._pages_on = shown, self._showing + 1, 0
            image = tab.editor and image_of(tab, tab.editor.item) | ground_of(tab)
            calls.append(("show", {"showing": self._showing, "image": image}))
        if tab.target:
            calls.append(("goTo", corners(tab.target)))
            tab.target = None
        elif tab.view and (drawn := (self._showing, tab.view, state[0])) != self._drawn:
            self._drawn = drawn
            calls.append(("mark", marks_of(tab)))
        screen = Screen.of(tab, self._search.value or "", self._pages_on)
        if self._screen and screen.share_read > self._screen.share_read:
            calls.append(("reload", screen.share_read))
        return _Update(screen, calls)

    def _upcoming(self) -> list[dict[str, Any]]:
        images = []
        for item in self._tab.upcoming():
            with suppress(WildtallyError, OSError):  # It is told when its turn comes.
                images.append(image_of(self._tab, item))
        return images

    def _show(self, update: _Update) -> None:
        for method, argument in update.calls:
            self._viewer.run_method(method, argument)
        tab, before, screen = self._tab, self._screen, update.screen
        self._screen = screen
        if not before or before.heading != screen.heading:
            with self._client:
                ui.navigate.history.replace(
                    f"/?{urlencode(self._query | {'image': screen.heading})}"
                )
        if not before or before.status != screen.status:
            with self._panel.clear():
                _figures(screen.status)
        self._progress_text.set_text(f"{screen.done:,} of {screen.total:,} done")
        self._progress.set_value(screen.done / (screen.total or 1))
        self._busy.set_visibility(screen.status.is_busy)
        self._list.show(screen)
        self._heading.set_text(screen.heading)
        reading = f" · reading the scene, {screen.share_read:.0%}" * (screen.share_read < 1)
        self._caption.set_text(screen.caption + reading)
        self._verdict.set_text("" if screen.verdict == "open" else screen.verdict.capitalize())
        self._uncheck.set_visibility(screen.verdict != "open")
        self._check.set_text(screen.check_text)
        for kind, count, (chip, label) in zip(
            tab.job.classes, screen.counts, self._classes, strict=False
        ):
            label.set_text(f"{count:,}")
            _switch(chip, "chosen", kind == tab.kind and len(self._classes) > 1)
        for part in (self._foot, self._tools):
            _switch(part, "away", tab.editor is None)
        _switch(self._panel, "away", tab.item is None)
        self._summary.set_visibility(tab.editor is None)
        if tab.editor is None and before != screen:
            with self._summary.clear():
                self._show_summary(screen)

    def _show_summary(self, screen: Screen) -> None:
        tab, status = self._tab, screen.status
        if tab.item:
            ui.label("This image cannot be shown").classes("headline")
            ui.label(tab.problem).classes("remark")
            self._button("Go on", "check")
            return
        left = 0 if status.is_finished else screen.total - screen.done
        waiting = "Working…" if status.is_busy else "All done"
        ui.label(f"{left:,} still to do" if left else waiting).classes("headline")
        _figures(status)
        if status.table:
            _table(status.table)
        if screen.done < screen.total and left:
            self._button("Go on", "check")
        elif status.is_finished and tab.job.sequel_title:
            self._button(tab.job.sequel_title, "sequel")


def _box(name: str) -> ui.element:
    return ui.element().classes(name)


def _switch(element: ui.element, name: str, is_on: bool) -> None:
    if is_on != (name in element.classes):
        element.classes(toggle=name)


def _figures(status: Status) -> None:
    with _box("figures"):
        for figure in status.figures:
            with _box("figure"):
                ui.label(figure.label).classes("label")
                ui.label(figure.value).classes("value")
                ui.label(figure.note).classes("note")
    for text in status.notes:
        ui.label(text).classes("remark")


def _table(rows: Sequence[Sequence[str]]) -> None:
    with ui.element("table"):
        for number, row in enumerate(rows):
            with ui.element("tr"):
                for cell in row:
                    with ui.element("td" if number else "th"):
                        ui.label(cell)


def _shortened(name: str, length: int = 28) -> str:
    """Names differ most at their ends.

    >>> _shortened("north-beach/2024/DJI_0001.jpg", 16)
    'north-be…001.jpg'
    """
    return name if len(name) <= length else f"{name[: length // 2]}…{name[1 - length // 2 :]}"


def _window(box: Sequence[float]) -> Window:
    left, top, right, bottom = map(round, box)
    return Window(left, top, right - left, bottom - top)

"""The ways to show a mission while it runs. All write to stderr, which leaves stdout to the result."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.segment import SegmentLines

from ...api.mission_replies import Mission
from ...base.json import Json
from . import output
from .progress import MissionProgress
from .task_tree import task_tree


class Display:
    """Tracks a mission's progress and shows only notices, as --json wants. The other displays build on it."""

    def __init__(self) -> None:
        self.progress = MissionProgress()
        self.mission: Mission | None = None

    def update(self, mission: Mission) -> None:
        self.mission = mission

    def on_step(self, message: Json) -> None:
        self.progress.on_step(message)

    def notice(self, text: str) -> None:
        output.say(output.line(text, "yellow"), stderr=True)

    def refresh(self) -> None:
        pass

    @contextmanager
    def paused(self) -> Iterator[None]:
        yield

    def close(self) -> None:
        pass


class PlainDisplay(Display):
    """Prints a line for each piece of news, for a pipe or a log."""

    def on_step(self, message: Json) -> None:
        who = ".".join(filter(None, [message["agent"], self.progress.nodes.get(message["task"])]))
        for news in self.progress.on_step(message):
            output.say(output.line(who, "bold"), ": ", output.line(news), stderr=True)


class LiveDisplay(Display):
    """Redraws the mission's task tree in place, on a terminal."""

    def __init__(self, *, is_brief: bool = False) -> None:
        """With `is_brief`, no tree is left behind for a mission that only spoke."""
        super().__init__()
        self._is_brief = is_brief
        self._console = output.console(stderr=True)
        self._live: Live | None = None
        self._has_paused = self._is_paused = False

    def notice(self, text: str) -> None:
        self._erase()
        super().notice(text)

    def refresh(self) -> None:
        if self._live:
            self._live.refresh()
        elif self.mission and not self._is_paused:
            self._live = Live(self, console=self._console, transient=True, auto_refresh=False)
            self._live.start(refresh=True)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._erase()
        if not self._has_paused:  # Later prompts follow each other without the same tree between them.
            self._print_tree()
        self._has_paused = self._is_paused = True
        yield
        self._is_paused = False

    def close(self) -> None:
        self._erase()
        if not self._is_paused and (self.progress.has_acted or not self._is_brief):
            self._print_tree()

    def _erase(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None

    def _print_tree(self) -> None:
        if self.mission:
            self._console.print(task_tree(self.mission, self.progress), "")

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Render only the end of the tree: what scrolls off the screen can no longer be redrawn."""
        if self.mission:
            lines = console.render_lines(task_tree(self.mission, self.progress, is_live=True), options, pad=False)
            yield SegmentLines(lines[-max(console.height - 2, 1) :], new_lines=True)

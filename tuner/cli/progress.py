"""Progress on standard error: one redrawn line on a terminal, and a few plain lines elsewhere."""

import math
import os
import sys
import threading
import time
from dataclasses import dataclass, field
from typing import Self

from tuner.formatting import escape_control_characters

_REDRAW_INTERVAL_SECONDS = 0.2
_FIRST_LOG_SECONDS = 5.0  # A log gets a line after this long, and whenever the time has doubled.
_BAR_WIDTH = 10


@dataclass
class Stage:
    """With a `total`, `name` is the unit of `done`. The stage ends by `timeout` seconds."""

    name: str
    total: int = 0
    done: int = 0
    timeout: float = math.inf
    detail: str = ""
    start_time: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._initial_count = self.done

    def format_line(self, elapsed: float) -> str:
        """`elapsed` is the duration of all stages so far, in seconds."""
        if not self.total:
            return f"{self.name}, {_format_duration(elapsed)} elapsed"
        line = f"{self.done:,}/{self.total:,} {self.name}, {_format_duration(elapsed)} elapsed"
        if count := self.done - self._initial_count:
            seconds = time.monotonic() - self.start_time
            remaining = min(seconds * (self.total - self.done) / count, self.timeout - seconds)
            line += f", {_format_duration(remaining)} left" * (remaining > 0)
        return f"{line}; {self.detail}" if self.detail else line


class ProgressDisplay:
    """A thread shows `stage`, so that the clock advances during a long step."""

    def __init__(self) -> None:
        self.stage: Stage | None = None
        # Unescaped, since the line is redrawn with carriage returns.
        self._stream = getattr(sys.stderr, "raw_stream", sys.stderr)
        self._is_terminal, self._line_width = self._stream.isatty(), 0
        self._start_time, self._next_log_seconds = time.monotonic(), _FIRST_LOG_SECONDS
        self._lock, self._is_closed = threading.RLock(), threading.Event()
        self._thread = threading.Thread(target=self._redraw_until_closed, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed.set()
        self._thread.join()
        self._replace_line("")

    def start_stage(self, stage: Stage | None) -> None:
        """Print the final state of a stage that had a total, and show `stage` from now on."""
        with self._lock:
            if self.stage and self.stage.total:
                self.print_line(self.stage.format_line(time.monotonic() - self._start_time))
            self.stage = stage

    def print_line(self, text: str) -> None:
        with self._lock:
            self._replace_line("")
            print(escape_control_characters(text), file=self._stream, flush=True)

    def _redraw_until_closed(self) -> None:
        while not self._is_closed.wait(_REDRAW_INTERVAL_SECONDS):
            with self._lock:
                if stage := self.stage:
                    self._draw_stage(stage, time.monotonic() - self._start_time)

    def _draw_stage(self, stage: Stage, elapsed: float) -> None:
        line = stage.format_line(elapsed)
        if self._is_terminal:
            if stage.total:
                line = f"{'#' * (_BAR_WIDTH * stage.done // stage.total):.<{_BAR_WIDTH}} {line}"
            column_count = os.get_terminal_size(self._stream.fileno()).columns or 80
            self._replace_line(line[: column_count - 1])
        elif elapsed >= self._next_log_seconds:
            self._next_log_seconds = 2 * elapsed
            self.print_line(line)

    def _replace_line(self, line: str) -> None:
        if line or self._line_width:
            print(f"\r{line.ljust(self._line_width)}\r", end="", file=self._stream, flush=True)
        self._line_width = len(line)


def _format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes}:{seconds:02}"

"""Axes and elements as SVG that needs no script, style sheet or font."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

FOREGROUND, SECONDARY, GRID = "#1c2430", "#5d6878", "#e4e8ee"
BLUE, ORANGE, GRAY, RED = "#2563c9", "#dd7a12", "#a9b2bf", "#c23636"
_CHARACTER_WIDTH = 6.4  # A mean, since text cannot be measured without a font.


class Axis(NamedTuple):
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    title: str = ""
    is_log: bool = False
    is_slanted: bool = False

    def normalize_value(self, value: float) -> float:
        transform = math.log if self.is_log else float
        low, high = transform(self.low), transform(self.high)
        return (transform(value) - low) / (high - low)


def make_axis(
    values: Iterable[float],
    title: str = "",
    format_tick: Callable[[float], str] = "{:g}".format,
    tick_count: int = 5,
    min_step: float = 0.01,
) -> Axis:
    """Return an axis that covers `values`, with about `tick_count` ticks at round numbers."""
    values = list(values)
    low, high = min(values), max(values)
    raw_step = max((high - low) / tick_count, min_step)
    unit = 10.0 ** math.floor(math.log10(raw_step))
    step = next(unit * m for m in (1, 2, 5, 10) if unit * m >= raw_step * (1 - 1e-9))
    first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
    if first == last:
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    ticks = [(i * step, format_tick(round(i * step, 10))) for i in range(first, last + 1)]
    return Axis(first * step, last * step, ticks, title)


def render_element(name: str, *content: str, **attributes: Any) -> Markup:
    """Content and attributes are escaped, unless they are `Markup`."""
    pairs = Markup("").join(
        Markup(' {}="{}"').format(key.replace("_", "-"), f"{v:.5g}" if isinstance(v, float) else v)
        for key, v in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, pairs, Markup("").join(content))


def render_svg(description: str, width: float, height: float, *content: Markup) -> Markup:
    return render_element(
        "svg",
        *content,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width} {height}",
        width=width,
        height=height,
        role="img",
        aria_label=description,
        font_family="system-ui, sans-serif",
        font_size=12,
        fill=SECONDARY,
    )


def _truncate_text(text: str, max_width: float) -> str:
    max_length = int(max_width / _CHARACTER_WIDTH)
    return text if len(text) <= max_length else text[: max(1, max_length - 1)] + "…"


class Chart:
    """Coordinates are in data units. `legend` holds pairs of color and name."""

    def __init__(
        self,
        description: str,
        x: Axis,
        y: Axis,
        size: tuple[int, int],
        legend: Sequence[tuple[str, str]] = (),
    ) -> None:
        self.description, self.x, self.y = description, x, y
        self.width, self.height = size
        self.elements: list[Markup] = []
        self.left = (
            18 + _CHARACTER_WIDTH * max(len(name) for _, name in y.ticks) + 20 * bool(y.title)
        )
        self.right = self.width - 20
        self.top = 12 + self._add_legend(legend)
        self.height += self.top - 12
        self.bottom = self.height - 26 - 18 * bool(x.title)
        self.height += 34 * x.is_slanted
        self._add_axes()

    def to_pixels(self, x: float, y: float) -> tuple[float, float]:
        return (
            self.left + self.x.normalize_value(x) * (self.right - self.left),
            self.bottom - self.y.normalize_value(y) * (self.bottom - self.top),
        )

    def add_line(self, xs: Iterable[float], ys: Iterable[float], color: str, **style: Any) -> None:
        points = " ".join(
            "{:.1f},{:.1f}".format(*self.to_pixels(*p)) for p in zip(xs, ys, strict=True)
        )
        style = {"stroke_width": 2, "stroke_linejoin": "round"} | style
        self._add_element("polyline", points=points, fill="none", stroke=color, **style)

    def add_point(
        self, x: float, y: float, color: str, tooltip: str, r: float = 3.5, **style: Any
    ) -> None:
        (cx, cy), title = self.to_pixels(x, y), render_element("title", tooltip)
        self._add_element("circle", title, cx=cx, cy=cy, r=r, fill=color, **style)

    def add_rectangle(
        self, xs: Sequence[float], ys: Sequence[float], color: str, tooltip: str
    ) -> None:
        (left, bottom), (right, top) = self.to_pixels(xs[0], ys[0]), self.to_pixels(xs[1], ys[1])
        geometry = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        self._add_element("rect", render_element("title", tooltip), fill=color, **geometry)

    def add_label(self, x: float, y: float, text: str, **style: Any) -> None:
        self._add_text(*self.to_pixels(x, y), text, **style)

    def render(self) -> Markup:
        return render_svg(self.description, self.width, self.height, *self.elements)

    def _add_element(self, name: str, *content: str, **attributes: Any) -> None:
        self.elements.append(render_element(name, *content, **attributes))

    def _add_text(
        self, x: float, y: float, text: str, anchor: str = "middle", **style: Any
    ) -> None:
        self._add_element("text", text, x=x, y=y + 4, text_anchor=anchor, **style)

    def _add_legend(self, legend: Sequence[tuple[str, str]]) -> int:
        """Add the legend above the plot area, and return its height."""
        x, y = self.left, 10
        for color, name in legend:
            name = _truncate_text(name, 200)
            if x + 14 + _CHARACTER_WIDTH * len(name) > self.width:
                x, y = self.left, y + 18
            self._add_element("circle", cx=x + 5, cy=y, r=5, fill=color)
            self._add_text(x + 14, y, name, "start")
            x += 28 + _CHARACTER_WIDTH * len(name)
        return y + 10 if legend else 0

    def _add_axes(self) -> None:
        for value, name in self.y.ticks:
            self.add_line((self.x.low, self.x.high), (value, value), GRID, stroke_width=1)
            self._add_text(self.left - 8, self.to_pixels(self.x.low, value)[1], name, "end")
        for value, name in self.x.ticks:
            x, y = self.to_pixels(value, self.y.low)[0], self.bottom + 15
            if self.x.is_slanted:
                self._add_text(x + 4, y - 4, name, "end", transform=f"rotate(-40 {x:.1f} {y:.1f})")
            else:
                self._add_text(x, y, name)
        if self.x.title:
            self._add_text((self.left + self.right) / 2, self.height - 9, self.x.title)
        if self.y.title:
            self._add_text(-(self.top + self.bottom) / 2, 8, self.y.title, transform="rotate(-90)")

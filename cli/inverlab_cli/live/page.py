"""One browser's view of the feed."""

import time
from html import escape
from typing import Any

import numpy as np
from bokeh import models
from bokeh.document import Document
from bokeh.layouts import column, row
from bokeh.plotting import figure
from matplotlib import colormaps
from matplotlib.colors import to_hex

from inverlab.report.numbers import labelled, shown_in, spell, title
from inverlab.report.pictures import BLUE, RED, extremes, magnitude, points_of
from inverlab_cli.live.feed import PERIOD, Feed, Snapshot

_COLOURS = {"consistent": "#1b7a3d", "suspect": RED, "unchecked": "#5b6472"}
_ENDED = "<b>Not live.</b> The recording has ended, or the connection was lost."


class Page:
    def __init__(self, feed: Feed, document: Document) -> None:
        self._feed = feed
        self._shown: Snapshot | None = None
        self._sources: dict[str, models.ColumnDataSource] = {}
        self._heading, self._verdict, self._status = (
            models.Div(name=name, disable_math=True, sizing_mode="stretch_width", styles=style)
            for name, style in [
                ("heading", {"font-size": "20px"}),
                ("verdict", {"font-size": "15px", "min-height": "42px"}),
                ("status", {"font-size": "15px", "font-variant-numeric": "tabular-nums"}),
            ]
        )
        self._heading.text = f"<b>Live: {escape(feed.chain.rig.modality)}</b>"
        self._plots = row()
        document.title = f"inverlab live: {feed.chain.rig.modality}"
        parts = [self._heading, self._status, self._verdict, self._plots]
        document.add_root(column(parts, margin=16, width=1120))
        ended = models.CustomJS(args={"div": self._status, "text": _ENDED}, code="div.text = text")
        document.js_on_event("connection_lost", ended)
        document.add_periodic_callback(self._refresh, int(1000 * PERIOD))
        self._refresh()

    def _refresh(self) -> None:
        latest = self._feed.latest
        if latest is None or self._feed.trouble:
            self._status.text = escape(self._feed.trouble or "Waiting for the first frame.")
            return
        rate = f"{spell(latest.rate)} frames/s"
        age = f"age {max(time.time() - latest.measured, 0):.2f} s"
        self._status.text = f"Frame {latest.number:,} · {rate} · {age} · {latest.lost:,} lost"
        if latest is not self._shown:
            if self._shown is None:
                self._build(latest)
            self._shown = latest
            self._fill(latest)

    def _build(self, first: Snapshot) -> None:
        methods = " → ".join(stage.method.name for stage in self._feed.chain.stages)
        emulated = ' · <b style="color:#9a6700">emulated data</b>' * (
            first.recording.source == "emulator"
        )
        note = f" · {escape(first.recording.note[:200])}" * bool(first.recording.note)
        self._heading.text += (
            f'<span style="font-size:15px"> by {escape(methods)}{emulated}{note}</span>'
        )
        scene = _plot("x (mm)", "y (mm)", frame_width=430, frame_height=430, match_aspect=True)
        for part in first.parts:
            if part.last and part.kind == "image":
                self._add_image(scene, first, part.name)
                break
        for part in first.parts:
            if part.last and part.kind in ("curve", "points"):
                draw: Any = scene.line if part.kind == "curve" else scene.scatter
                draw("x", "y", source=self._source(part.name, "x", "y"), color=BLUE, line_width=2)
        name = labelled(first.trend.name, first.result[first.trend.name].attrs.get("units", "1"))
        trend = _plot("Time (s)", name, frame_width=420, frame_height=190)
        trend.line("x", "y", source=self._source("trend", "x", "y"), color=BLUE, line_width=1.5)
        trend.scatter("x", "y", source=self._source("suspect", "x", "y"), color=RED, size=4)
        name = labelled(f"raw {first.raw.name}", first.raw.attrs.get("units", "1"))
        raw = _plot("Value number", name, frame_width=420, frame_height=170)
        raw.line("x", "y", source=self._source("raw", "x", "y"), color=BLUE)
        self._plots.children = [scene, column(trend, raw)]

    def _add_image(self, plot: figure, first: Snapshot, name: str) -> None:
        image = first.result[name]
        units = image.attrs.get("units", "1")
        colours = colormaps[image.attrs.get("colours", "viridis")](np.linspace(0, 1, 256))
        scale = models.LinearColorMapper(palette=[*map(to_hex, colours)], nan_color="#00000000")
        if "colour_range" in image.attrs:
            scale.low, scale.high = (shown_in(units)[1] * image.attrs["colour_range"]).tolist()
        y, x = (1e3 * first.result[dim].values for dim in image.dims)
        dx, dy = x[1] - x[0], y[1] - y[0]
        place = {"x": x[0] - dx / 2, "y": y[0] - dy / 2, "dw": len(x) * dx, "dh": len(y) * dy}
        plot.image("image", source=self._source(name, "image"), color_mapper=scale, **place)
        plot.add_layout(models.ColorBar(color_mapper=scale, title=labelled(name, units)), "right")
        plot.y_range.update(flipped=first.result["y"].attrs.get("positive") == "down")
        plot.grid.visible = False

    def _source(self, name: str, *columns: str) -> models.ColumnDataSource:
        source = models.ColumnDataSource({column: [] for column in columns}, name=name)
        return self._sources.setdefault(name, source)

    def _fill(self, latest: Snapshot) -> None:
        result, findings = latest.result, []
        for part in latest.parts:
            values = result[part.variable]
            units = values.attrs.get("units", "1")
            if not part.last or part.name in ("verdict", "reason"):
                continue
            if part.kind == "text" or part is latest.trend:
                text = values.item() if part.kind == "text" else spell(values.values, units)
                findings.append(f"{title(part.name)}: <b>{escape(str(text))}</b>")
            elif part.kind == "image" and part.name in self._sources:
                image = (magnitude(values.values) * shown_in(units)[1]).astype(np.float32)
                self._sources[part.name].data = {"image": [image]}
            elif part.kind in ("curve", "points"):
                x, y = points_of(result, part)
                self._sources[part.name].data = {"x": x, "y": y}
        verdict = result["verdict"].item()
        self._verdict.text = (
            f'<b style="color:{_COLOURS[verdict]}">{verdict.capitalize()}.</b> '
            f"{escape(result['reason'].item())}<br>{' · '.join(findings)}"
        )
        seconds, values, suspect = latest.history.T
        values = values * shown_in(result[latest.trend.name].attrs.get("units", "1"))[1]
        self._sources["trend"].data = {"x": seconds, "y": values}
        self._sources["suspect"].data = {"x": seconds[suspect > 0], "y": values[suspect > 0]}
        raw = magnitude(latest.raw.values).ravel() * shown_in(latest.raw.attrs["units"])[1]
        shown = extremes(raw)
        self._sources["raw"].data = {"x": shown + 1.0, "y": raw[shown]}


def _plot(x: str, y: str, **options: Any) -> figure:
    plot = figure(x_axis_label=x, y_axis_label=y, toolbar_location=None, tools="", **options)
    plot.axis.axis_label_text_font_style = "normal"
    return plot

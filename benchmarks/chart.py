"""The README's chart of ratios."""

from collections.abc import Sequence

import pygal

from benchmarks.results import Row

_HEADLINES = ("2x, in 1 GB", "1.5x, in half the memory", "1.5x", "2x", "3x", "15x", "30x")


def draw(rows: Sequence[Row]) -> bytes:
    shown = [row for row in rows if row.ratio and row.goal in _HEADLINES][::-1]
    style = pygal.style.Style(
        background="white",
        plot_background="white",
        colors=["#2a6fdb"],
        font_family="sans-serif",
        label_font_size=13,
        major_label_font_size=13,
        value_font_size=13,
    )
    chart = pygal.HorizontalBar(
        style=style,
        title="Times as fast as the peer",
        width=1000,
        height=90 + 34 * len(shown),
        js=[],
        show_legend=False,
        show_y_labels=True,
        truncate_label=-1,
        y_labels=[1, *range(5, int(max(row.ratio for row in shown)) + 5, 5)],
        range=(0, 1.1 * max(row.ratio for row in shown)),
    )
    chart.x_labels = [
        f"{row.work.replace('`', '')} vs {row.against}:  {row.ratio:.2f}x" for row in shown
    ]
    chart.add("", [row.ratio for row in shown])
    return chart.render()

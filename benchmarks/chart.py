"""The README's chart of ratios."""

from collections.abc import Sequence

import pygal

from benchmarks.results import Row


def draw(rows: Sequence[Row]) -> bytes:
    shown = [row for row in rows if row.ratio and "CSV" not in row.work][::-1]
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
        width=1100,
        height=90 + 34 * len(shown),
        js=[],
        show_legend=False,
        show_y_labels=True,
        truncate_label=-1,
        y_labels=list(range(1, int(max(row.ratio for row in shown)) + 1)),
        range=(0, 1.1 * max(row.ratio for row in shown)),
    )
    chart.x_labels = [
        f"{row.work.replace('`', '')} vs {row.against}:  {row.ratio:.2f}x" for row in shown
    ]
    chart.add("", [row.ratio for row in shown])
    return chart.render()

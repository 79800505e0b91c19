"""A report's figures as one HTML page, which has no script and loads nothing.

Charts are inline SVG with a series for each tokenizer. The page styles them and writes their legends,
so no text of the user's gets into a chart.
"""

import math
import re
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import pygal
from markupsafe import Markup
from pygal.style import Style

from beamtok.report.figures import LOSSY_ABOVE, RARE_BELOW, Report, TokenizerFigures
from beamtok.report.findings import percent

_MOST_GROUPS, _MOST_SCRIPTS = 200, 26
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff]")
_PICTURES = {chr(code): chr(0x2400 + code) for code in range(32)} | {"\n": "↵", "\t": "⇥"}
_MOST_LABELS = 8
_LOOK = {
    "width": 480,
    "height": 290,
    "margin": 8,
    "margin_right": 22,
    "style": Style(label_font_size=12, major_label_font_size=12, title_font_size=12),
    "css": [],
    "js": [],
    "no_prefix": True,
    "show_legend": False,
    "truncate_label": -1,
    "disable_xml_declaration": True,
}


def load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,.0f}".format,
        "ratio": lambda value: "–" if value is None else f"{value:,.2f}",
        "percent": percent,
        "brief": brief,
        "highest": lambda figures: max(figures.values(), default=1),
        "compression_chart": compression_chart,
        "lengths_chart": lengths_chart,
        "frequency_chart": frequency_chart,
        "code_points": lambda text: " ".join(f"U+{ord(each):04X}" for each in text[:4]),
    }
    return environment.get_template("page.html")


def render(template: jinja2.Template, report: Report) -> bytes:
    groups = {
        group: [each.by_group[group] for each in report.tokenizers]
        for group in list(report.groups)[:_MOST_GROUPS]
    }
    ratios = [each.bytes_per_token for figures in groups.values() for each in figures]
    page = template.render(
        report=report,
        groups=groups,
        widest=max([*ratios, 1]),
        languages=_languages(report.tokenizers),
        short=_short_names([each.name for each in report.tokenizers]),
        scripts=_scripts(report.tokenizers),
        rare=RARE_BELOW,
        lossy_above=LOSSY_ABOVE,
        style=Markup(resources.files(__package__).joinpath("page.css").read_text("utf-8")),
    )
    return page.encode()


def _short_names(names: Sequence[str]) -> dict[str, str]:
    """Name each by the last telling part of its path, if that keeps them all apart."""
    ends = [re.sub(r"^.*[/\\](?!tokenizer(\.\w+)?$|$)", "", name) for name in names]
    return dict(zip(names, ends if len(set(ends)) == len(ends) else names, strict=True))


def _languages(tokenizers: Sequence[TokenizerFigures]) -> list[str]:
    """Put first the language that is dearest with the first tokenizer."""
    tokens = tokenizers[0].parity.tokens if tokenizers[0].parity else {}
    return sorted(tokens, key=lambda language: -tokens[language])


def _scripts(tokenizers: Sequence[TokenizerFigures]) -> dict[str, list[int]]:
    """Return each tokenizer's tokens by script, with the smallest scripts in one last row."""
    shares: dict[str, float] = {}
    for each in tokenizers:
        for script, count in each.by_script.items():
            shares[script] = shares.get(script, 0) + count / each.vocab_size
    ranked = sorted(shares, key=lambda script: -shares[script])
    rows = {script: [script] for script in ranked[:_MOST_SCRIPTS]}
    if rest := ranked[_MOST_SCRIPTS:]:
        rows[f"{len(rest)} more" if len(rest) > 1 else rest[0]] = rest
    return {
        label: [sum(each.by_script.get(script, 0) for script in scripts) for each in tokenizers]
        for label, scripts in rows.items()
    }


def _visible(value: object) -> object:
    """Spell out control characters, in all that the template is not told is markup."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return _UNPRINTABLE.sub(lambda hit: _PICTURES.get(hit[0], f"<U+{ord(hit[0]):04X}>"), value)


def compression_chart(tokenizers: Sequence[TokenizerFigures]) -> Markup:
    points = [point for each in tokenizers for point in each.by_vocab_size]
    chart = pygal.XY(
        x_title="tokens in the vocabulary",
        y_title="bytes per token",
        x_value_formatter=brief,
        value_formatter="{:g}".format,
        xrange=(0, max(size for size, _ in points)),
        range=(0, math.ceil(max(ratio for _, ratio in points)) or 1),
        max_scale=5,
        dots_size=2.5,
        **_LOOK,
    )
    return _draw(chart, [each.by_vocab_size for each in tokenizers])


def lengths_chart(tokenizers: Sequence[TokenizerFigures]) -> Markup:
    histograms = [each.row_lengths.histogram for each in tokenizers]
    lengths = [length for histogram in histograms for length in histogram]
    bounds = [2**power for power in range(min(lengths).bit_length() - 1, max(lengths).bit_length())]
    every = len(bounds) // _MOST_LABELS + 1
    chart = pygal.Bar(
        x_title="tokens in a row, up to",
        y_title="share of rows",
        x_labels=[
            _binary(bound) if not place % every else "" for place, bound in enumerate(bounds)
        ],
        value_formatter="{:.0%}".format,
        max_scale=5,
        **_LOOK,
    )
    return _draw(chart, [[each.get(bound) for bound in bounds] for each in histograms])


def frequency_chart(tokenizers: Sequence[TokenizerFigures]) -> Markup:
    curves = [
        [(math.log10(rank), math.log10(count)) for rank, count in each.usage.by_rank]
        for each in tokenizers
    ]
    ranks, counts = zip((1, 1), *(point for curve in curves for point in curve), strict=True)
    chart = pygal.XY(
        x_title="rank of the token",
        y_title="occurrences",
        x_labels=_decades(max(ranks)),
        y_labels=_decades(max(counts)),
        show_dots=False,
        **_LOOK,
    )
    return _draw(chart, curves)


def brief(number: float) -> str:
    """Write 32000 as 32k."""
    rounded = float(f"{number:.3g}")
    thousands = min(int(math.log10(max(rounded, 1))) // 3, 4)
    return f"{rounded / 1000**thousands:g}{' kMBT'[thousands].strip()}"


def _binary(power_of_two: int) -> str:
    tens, rest = divmod(power_of_two.bit_length() - 1, 10)
    return f"{2**rest}{' kMGT'[tens].strip()}"


def _decades(highest: float) -> list[dict[str, Any]]:
    return [{"value": power, "label": brief(10**power)} for power in range(math.ceil(highest) + 1)]


def _draw(chart: Any, series: Sequence[Sequence[Any]]) -> Markup:
    for values in series:
        chart.add("", values)
    chart.add_xml_filter(_only_the_drawing)
    return Markup(chart.render())


def _only_the_drawing(svg: Any) -> Any:
    """Drop the script, the styles and the dated comments, and the ids that every chart repeats."""
    del svg.attrib["id"]
    for parent in list(svg.iter()):
        for child in list(parent):
            if not isinstance(child.tag, str) or child.tag in ("defs", "title", "desc"):
                parent.remove(child)
    return svg

"""A report's figures as one HTML page, which has no script and loads nothing."""

import re
from importlib import resources

import jinja2
from markupsafe import Markup

from beamtok.report import charts
from beamtok.report.figures import RARE_BELOW, Report
from beamtok.report.findings import percent

_MOST_GROUPS = 200
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff]")
_PICTURES = {chr(code): chr(0x2400 + code) for code in range(32)} | {"\n": "↵", "\t": "⇥"}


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
        rare=RARE_BELOW,
        charts=charts,
        style=Markup(resources.files(__package__).joinpath("page.css").read_text("utf-8")),
    )
    return page.encode()


def _visible(value: object) -> object:
    """Spell out control characters, in all that the template is not told is markup."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return _UNPRINTABLE.sub(lambda hit: _PICTURES.get(hit[0], f"<U+{ord(hit[0]):04X}>"), value)

"""The command that writes a report."""

from typing import Any

import click
import msgspec

from beamtok.cli import options
from beamtok.cli.terminal import printable
from beamtok.cli.tools import load_tokenizer
from beamtok.errors import UsageError


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "--tokenizer",
    "names",
    multiple=True,
    metavar="PATH|NAME",
    help="Repeat it to compare several. The text is prepared as for the first.",
)
@click.option(
    "-o", "--output", default="report.html", metavar="FILE|DIR", help="Default: report.html."
)
@click.option(
    "--sample-mb", type=click.FloatRange(0.01, 512), default=8, help="Text to study. Default: 8."
)
@click.option("--group-by", metavar="FIELD", help="Compare the values of a field, not the inputs.")
@options.group(options.config, options.as_json, options.reading, options.records, options.dna)
@click.option("--pattern", help="For .tiktoken files: a regex, or a name such as cl100k.")
@options.foreign
def report(
    inputs: tuple[str, ...], names: tuple[str, ...], output: str, as_json: bool, **given: Any
) -> None:
    """Write a page that shows how tokenizers do on a corpus.

    INPUT is a corpus, or the folder that `run` or `tokenize` wrote.
    """
    from beamtok import pipelines

    details = {name: given.pop(name) for name in ("revision", "pattern", "special_tokens")}
    if details["revision"] and len(names) != 1:
        raise UsageError("--revision is for one --tokenizer. With several, write NAME@REVISION.")
    # Among several, only the .tiktoken files lack a pattern and special tokens of their own.
    blank = dict.fromkeys(details)
    tokenizers = {
        name: load_tokenizer(
            {
                "tokenizer": name,
                **(details if len(names) == 1 or name.endswith(".tiktoken") else blank),
            }
        )
        for name in names
    }
    summary = pipelines.report(inputs, output, tokenizers, **given)
    if as_json:
        click.echo(msgspec.json.encode(summary))
        return
    figures = summary.figures
    basis = figures.basis.bytes_per_token
    lines = [
        ("Tokenizer", f"{each.name}: {each.overall.bytes_per_token:.2f} bytes per token ({basis})")
        for each in figures.tokenizers
    ]
    lines += [("Note", f"{each.tokenizer}: {each.title}") for each in figures.findings]
    for label, text in [*lines, ("Report", summary.page), ("Figures", summary.json)]:
        click.echo(f"{click.style(f'{label:<11}', bold=True)} {printable(text)}")

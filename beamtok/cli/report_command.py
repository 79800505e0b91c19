"""The command that writes a report."""

from typing import Any

import click

from beamtok.cli import options
from beamtok.cli.jobs import resume_collection
from beamtok.cli.summaries import show
from beamtok.errors import UsageError


@click.command(epilog=options.PRESETS)
@click.argument("inputs", nargs=-1, metavar="[INPUT]...")
@click.option(
    "--tokenizer",
    "names",
    multiple=True,
    metavar="PATH|NAME",
    help="Repeat it to compare several. All get the same text.",
)
@click.option(
    "-o", "--output", default="report.html", metavar="FILE|DIR", help="Default: report.html."
)
@click.option(
    "--parallel",
    metavar="PATH",
    help="The same text in several languages, to compare their costs: a folder with a file for "
    "each, or records with --group-by.",
)
@click.option("--sample-mb", type=float, default=8, help="Text to study, up to 512. Default: 8.")
@click.option("--group-by", metavar="FIELD", help="Compare the values of a field, not the inputs.")
@options.group(options.config, options.as_json, options.reading, options.records, options.dna)
@click.option("--pattern", help="For .tiktoken files: a regex, or a name such as cl100k.")
@options.foreign
def report(
    inputs: tuple[str, ...], names: tuple[str, ...], output: str, as_json: bool, **given: Any
) -> None:
    """Write a page that shows how tokenizers do on a corpus.

    INPUT is a corpus, or the folder that `run` or `tokenize` wrote. With --parallel it may be left
    out.
    """
    from beamtok import Tokenizer, pipelines

    details = {name: given.pop(name) for name in ("revision", "pattern", "special_tokens")}
    if details["revision"] and len(names) != 1:
        raise UsageError("--revision is for one --tokenizer. With several, write NAME@REVISION.")
    # Among several, only the .tiktoken files lack a pattern and special tokens of their own.
    described = {name: details for name in names if len(names) == 1 or name.endswith(".tiktoken")}
    if (details["pattern"] or details["special_tokens"]) and not described:
        raise UsageError("--pattern and --special-token describe a .tiktoken file. Leave them out.")
    tokenizers = {name: Tokenizer.load(name, **described.get(name, {})) for name in names}
    resume_collection()
    show(pipelines.report(inputs, output, tokenizers, **given), as_json)

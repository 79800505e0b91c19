"""The options that several commands share. Most are named for the setting that they override."""

import contextlib
import json
import re
import typing
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import click

from beamtok.configs import schema
from beamtok.configs.loading import preset_purposes
from beamtok.configs.patterns import PATTERNS

_Parse = Callable[[Any], Any]

# For the end of --help. Click does not rewrap a paragraph that starts with a backspace.
PRESETS = "\b\nPresets, for --config:\n" + "\n".join(
    f"  {name:<12} {purpose}" for name, purpose in preset_purposes().items()
)


def group[Command](*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def choice[Command: Callable[..., Any]](
    flag: str, literal: Any, text: str
) -> Callable[[Command], Command]:
    choices = click.Choice(typing.get_args(literal), case_sensitive=False)
    return click.option(flag, type=choices, help=text)


def _switch(name: str, text: str) -> Any:
    return click.option(f"--{name}/--no-{name}", default=None, help=text)


def _flag(flag: str, text: str) -> Any:
    return click.option(flag, is_flag=True, default=None, help=text)


def _integer(flag: str, text: str) -> Any:
    return click.option(flag, type=int, metavar="N", help=text)


def _field(flag: str, text: str) -> Any:
    return click.option(flag, metavar="FIELD", help=text)


def _repeatable(flag: str, name: str, parse: _Parse, metavar: str, text: str) -> Any:
    """`parse` gets all the values that the flag was given."""
    return click.option(
        flag, name, multiple=True, callback=_with(parse), metavar=metavar, help=text
    )


def _with(parse: _Parse) -> Callable[..., Any]:
    return lambda _context, _parameter, given: parse(given)


def _names(given: tuple[str, ...]) -> list[str] | None:
    return [name.strip() for each in given for name in each.split(",") if name.strip()] or None


def _sizes(given: tuple[str, ...]) -> list[int]:
    names = _names(given) or []
    if len(names) > 1 and any(name.startswith("0") for name in names):
        raise click.BadParameter("a comma separates sizes, so write 32000, not 32,000")
    return [click.IntRange(1, schema.MAX_VOCABULARY)(name) for name in names]


def _numbers(given: tuple[str, ...]) -> dict[str, float] | None:
    numbers = {}
    for each in given:
        name, _, number = each.rpartition("=")
        if not name:
            raise click.BadParameter(f"write NAME=NUMBER, not {each}")
        numbers[name] = click.FLOAT(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    return numbers or None


def _special_ids(given: tuple[str, ...]) -> dict[str, int | None]:
    parts = ((each, *each.rpartition("=")[::2]) for each in given)
    return dict(
        (name, int(number)) if name and number.isdecimal() else (each, None)
        for each, name, number in parts
    )


def _template(path: str | None) -> str | None:
    if path in (None, "none"):
        return path and ""
    try:
        source = Path(path or "").expanduser().read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise click.BadParameter(f"{error}. Give a file of Jinja in UTF-8.") from error
    if ("{%" not in source and "{{" not in source) or str(path).lower().endswith(".json"):
        raise click.BadParameter(f"{path} is not a Jinja template, such as chat_template.jinja.")
    return source


def _variables(given: tuple[str, ...]) -> dict[str, Any] | None:
    """A value is JSON if it can be read so, and else text."""
    variables = {}
    for each in given:
        name, has_value, text = each.partition("=")
        if not has_value:
            raise click.BadParameter(f"write NAME=VALUE, not {each}")
        variables[name] = text
        with contextlib.suppress(ValueError):
            variables[name] = json.loads(
                text.lower() if text.lower() in ("true", "false") else text
            )
    return variables or None


def _amount(given: str | None) -> int | None:
    if given is None:
        return None
    number = r"(\d{1,3}(?:[,_]\d{3}){1,5}|\d{1,16}(?:\.\d{1,16})?(?:e\d\d?)?)"
    if not (match := re.fullmatch(rf"\s*{number}\s*([kmbt]?)\s*", given.lower())):
        raise click.BadParameter(f"write a number such as 500M, 10B or 1.5T, not {given}")
    return int(Fraction(re.sub("[,_]", "", match[1])) * 1000 ** " kmbt".index(match[2] or " "))


def _delimiter(given: str | None) -> str | None:
    return "\t" if given in (r"\t", "tab") else given


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
workers = click.option(
    "--workers",
    type=click.IntRange(1, 100_000),
    help="Default: all cores. Beam's own options, such as --runner, pass through.",
)
pattern = click.option("--pattern", help=f"How words are split: a regex, or {', '.join(PATTERNS)}.")
config = click.option("--config", metavar="NAME|FILE", help="A TOML file, or a preset from below.")
retrain = click.option("--retrain", is_flag=True, help="Replace the tokenizer that the folder has.")
allow_shrink = click.option(
    "--allow-shrink", is_flag=True, help="Publish even if most of the folder's documents would go."
)
reading = group(
    choice("--format", schema.InputFormat, "Of the input. Default: by suffix."),
    choice("--documents", schema.Documents, "What a document is in a text file."),
    _field("--text-field", "Default: text. A dot reaches into objects."),
    click.option("--encoding", help="Of the input. Default: utf-8."),
    click.option(
        "--delimiter", callback=_with(_delimiter), help="Of CSV or TSV. Default: as in the header."
    ),
    _switch("quoting", "Whether quotation marks delimit cells. Default: in TSV, as the rows show."),
    _switch("sentences", "Split documents into sentences."),
    choice("--unicode", schema.UnicodeForm, "Normalization form."),
    choice("--whitespace", schema.Whitespace, "Which runs become one space."),
)
job = group(
    click.argument("inputs", nargs=-1, required=True, metavar="INPUT..."),
    click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write."),
    config,
    workers,
    click.option(
        "--max-rejects", default="0", metavar="N|P%", help="Publish despite this many bad records."
    ),
    click.option("--dry-run", is_flag=True, help="Only say what would be done, and why."),
    as_json,
    reading,
    _repeatable(
        "--where",
        "where",
        lambda given: list(given) or None,
        "'FIELD OP VALUE'",
        "Keep only such documents, as in 'score >= 3', 'lang in en, de' or 'len(text) > 200'.",
    ),
    _switch("dedup", "Drop exact copies of a document, across the whole corpus."),
    click.option("--shard-mb", type=float, help="MiB of input for each shard. Default: 32."),
)
chat_records = group(
    _flag("--chat", "Read chats, or prompts and completions."),
    _field("--messages-field", "Default: messages."),
    _field("--prompt-field", "Default: prompt."),
    _field("--completion-field", "Default: completion."),
    _switch("preference", "Read chosen and rejected answers. Default: if the records have them."),
)
records = group(
    _field("--pair-field", "The second text of each pair."),
    chat_records,
)
chats = group(
    click.option(
        "--chat-template",
        callback=_with(_template),
        metavar="FILE|none",
        help="In place of the tokenizer's own.",
    ),
    _repeatable(
        "--template-var",
        "template_vars",
        _variables,
        "NAME=VALUE",
        "For the chat template, such as enable_thinking=false.",
    ),
    click.option(
        "--chat-date", metavar="YYYY-MM-DD", help="The template's today. Default: 2025-01-01."
    ),
    choice("--train-on", schema.TrainOn, "Which of the assistant's turns. Default: all."),
)
words = group(
    pattern,
    _switch("prefix-space", "Start each row with a space."),
    _repeatable("--scripts", "scripts", _names, "A,B", "Confine --extend, as to Devanagari."),
)
groups = group(
    _field("--group-by", "Make a group of each value of a field."),
    _flag("--group-by-input", "Make a group of each INPUT."),
)
training = group(
    _repeatable("--vocab-size", "sizes", _sizes, "N", "`train` takes several, with commas."),
    _integer("--multiple-of", "Round the vocabulary's size up."),
    choice("--model", schema.ModelKind, "Default: bpe."),
    _repeatable("--add-token", "more_added", list, "TEXT", "Kept whole, and kept in decoding."),
    _repeatable("--add-special-token", "more_special", list, "TEXT", "After the preset's own."),
    _integer("--min-frequency", "Merge no pair seen less often. With --extend: 10."),
    _integer("--max-token-length", "Keep tokens shorter than this."),
    _integer("--max-word-bytes", "Cut rare words until the rest fit. Default: 64 million."),
    click.option(
        "--target-compression", type=float, metavar="X", help="Bytes per token to compare with."
    ),
    _switch("stop-at-target", "Stop learning on reaching the target."),
    _repeatable("--weight", "weights", _numbers, "NAME=X", "Of a group or a folder of counts."),
    click.option("--temperature", type=float, help="Above 1, lifts small groups."),
    _integer("--superwords", "Let the last N tokens join up to four words."),
    click.option("--parity", metavar="PARALLEL", help="Even out the groups' tokens on this text."),
    _repeatable("--ratio", "ratios", _numbers, "NAME=X", "Parity by relative bytes per token."),
    _integer("--parity-after", "Ordinary merges before parity begins."),
    retrain,
)
dna = group(
    click.option("--k", type=int, help="Bases in each DNA token."),
    _switch("auto-tags", "Read a text without tags as DNA."),
)
dataset = group(
    _field("--id-field", "Default: id."),
    _repeatable("--keep-columns", "keep_columns", _names, "A,B", "Fields to copy into the shards."),
    _repeatable("--split", "splits", _numbers, "NAME=SHARE", "Such as validation=0.01."),
    click.option(
        "--shuffle", type=int, metavar="SEED", help="Shuffle rows across the whole dataset."
    ),
    choice("--output-format", schema.OutputFormat, "Default: parquet."),
)
special_tokens = group(
    _switch("bos", "Add the start token. Default: as the tokenizer's template has it."),
    _switch("eos", "Add the end token. Default: likewise."),
    _flag("--allow-special", "Read special tokens' spellings in the text as those tokens."),
)
rows = group(
    special_tokens,
    chats,
    _repeatable(
        "--masks", "masks", _names, "A,B", "Also write special_tokens_mask or token_type_ids."
    ),
    _integer("--max-length", "Tokens in a row, at most."),
    choice("--overflow", schema.Overflow, "Default: split, but reject a chat."),
    _integer("--stride", "Tokens that each window repeats."),
    _switch("pad", "Pad every row to --max-length."),
    choice("--pack", schema.Pack, "Fill each row with several documents."),
    _integer("--window", "K-mers in each row of a FASTA or FASTQ record."),
)
budget = group(
    click.option(
        "--tokens", callback=_with(_amount), metavar="N", help="Sample to this budget, such as 10B."
    ),
    _repeatable("--share", "shares", _numbers, "GROUP=X", "Of the budget, such as code=0.2."),
    _integer("--max-repeats", "Use a small group's documents up to N times. Default: 1."),
)
foreign = group(
    click.option("--revision", help="Of a tokenizer on Hugging Face."),
    _repeatable(
        "--special-token", "special_tokens", _special_ids, "TEXT[=ID]", "For a .tiktoken file."
    ),
)
tokenizer = group(
    click.option(
        "--tokenizer",
        required=True,
        metavar="PATH|NAME",
        help="A folder, a file, or a name on Hugging Face.",
    ),
    click.option("--pattern", help="For a .tiktoken file: a regex, or a name such as cl100k."),
    foreign,
)

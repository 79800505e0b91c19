"""The commands that run no pipeline."""

import itertools
import json
import re
import sys
from typing import TYPE_CHECKING, Any

import click
import msgspec

from beamtok import storage
from beamtok.cli import options
from beamtok.cli.summaries import show
from beamtok.cli.terminal import printable
from beamtok.configs.loading import refuse_unused
from beamtok.configs.schema import Config, Output, UnicodeForm
from beamtok.errors import InputError, UsageError

if TYPE_CHECKING:
    from beamtok import Tokenizer

_COLOURS = ("bright_cyan", "bright_yellow", "bright_green", "bright_magenta")  # Of the basic 16.


def load_tokenizer(given: dict[str, Any]) -> Tokenizer:
    """Take the options that name a tokenizer out of `given`."""
    from beamtok import Tokenizer

    details = {name: given.pop(name) for name in ("revision", "pattern", "special_tokens")}
    return Tokenizer.load(given.pop("tokenizer"), **details)


def _configured(given: dict[str, Any]) -> tuple[Tokenizer, Config]:
    from beamtok.rows.encoding import reconcile_dna_settings
    from beamtok.rows.settings import check_settings, with_settings

    tokenizer = load_tokenizer(given)
    tokenizer, config = with_settings(tokenizer, given.pop("config"), **given)
    if config.input.chat:
        check_settings("tokenize", config, tokenizer.config)
    else:
        special = {name: getattr(config.output, name) for name in ("bos", "eos", "allow_special")}
        prepare = msgspec.structs.replace(config.prepare, sentences=False)
        in_effect = Config(prepare=prepare, dna=config.dna, output=Output(**special))
        refuse_unused(config, "a single text", in_effect, tokenizer.config)
    return reconcile_dna_settings(tokenizer, config)


def _standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"Standard input is not UTF-8 at byte {error.start}. Convert it first."
        ) from error


@click.command(epilog=options.PRESETS)
@click.argument("text", nargs=-1)
@options.group(
    options.tokenizer, options.config, options.dna, options.special_tokens, options.as_json
)
@options.choice("--unicode", UnicodeForm, "Normalize first.")
@options.group(options.chat_records, options.chats)
def encode(text: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Show the tokens of TEXT or of standard input. Off a terminal, print just the ids.

    With --chat, TEXT is a record in JSON, and is shown with what is learned in ⟦ and ⟧.
    """
    from beamtok.rows.inspection import inspect_chat, inspect_text

    tokenizer, config = _configured(given)
    content = " ".join(text) if text else _standard_input()
    shown = (inspect_chat if config.input.chat else inspect_text)(tokenizer, config, content)
    if as_json:
        click.echo(json.dumps(shown))
    elif config.input.chat:
        _draw_chat(shown["runs"])
    elif sys.stdout.isatty():
        _draw_tokens(shown["tokens"], shown["ids"])
    else:
        click.echo(" ".join(map(str, shown["ids"])))


def _draw_chat(runs: list[dict[str, Any]]) -> None:
    for run in runs:
        text = printable(run["text"], lines=True)
        if run["kind"] in ("chosen", "rejected"):
            click.echo(f"\n--- {run['kind']}")
        click.echo(
            text if run["kind"] == "context" else click.style(f"⟦{text}⟧", "green"), nl=False
        )
    total = sum(run["tokens"] for run in runs)
    learned = sum(run["tokens"] for run in runs if run["kind"] != "context")
    click.echo(f"\n{learned:,} of {total:,} tokens are learned")


def _draw_tokens(pieces: list[str], ids: list[int]) -> None:
    from rich.cells import cell_len
    from rich.console import Console
    from rich.text import Text

    console, top, bottom = Console(highlight=False), Text(), Text()
    cells = zip(map(printable, pieces), map(str, ids), itertools.cycle(_COLOURS))
    for piece, token_id, colour in cells:
        width = max(cell_len(piece), len(token_id)) + 1
        if top and bottom.cell_len + width > console.width:
            console.print(top, bottom, sep="\n")
            top, bottom = Text(), Text()
        top.append(piece, f"black on {colour}").append(" " * (width - cell_len(piece)))
        bottom.append(token_id.ljust(width), "dim")
    console.print(top, bottom, f"{len(ids):,} tokens", sep="\n")


@click.command(epilog=options.PRESETS)
@click.argument("ids", nargs=-1)
@options.group(options.tokenizer, options.config, options.dna)
@click.option(
    "--skip-special/--keep-special",
    default=None,
    help="Default: skip only the template's tokens and padding.",
)
@click.option("--token-mask", metavar="N,N", help="DNA's mask, which trims the padded bases.")
@options.as_json
def decode(
    ids: tuple[str, ...],
    skip_special: bool | None,
    token_mask: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Turn IDS, or the ids on standard input, back into text."""
    tokenizer, _ = _configured(given)
    mask = None if token_mask is None else _integers(token_mask)
    numbers = _integers(" ".join(ids) or _standard_input())
    text = tokenizer.decode(numbers, skip_special_tokens=skip_special, token_mask=mask)
    if as_json:
        click.echo(json.dumps({"text": text}))
    else:
        sys.stdout.write(f"{printable(text, lines=True) if sys.stdout.isatty() else text}\n")


def _integers(listing: str) -> list[int]:
    words = re.findall(r"[^\s,\[\]]+", listing)
    if wrong := [word for word in words if not re.fullmatch(r"-?\d{1,9}", word)]:
        raise UsageError(
            f"{wrong[0][:40]!r} is not an id. Give whole numbers, with spaces or commas."
        )
    return list(map(int, words))


@click.command()
@options.tokenizer
@click.option(
    "--to",
    "target",
    required=True,
    type=click.Choice(["huggingface", "sentencepiece", "gguf", "tiktoken", "vocab-merges"]),
)
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write.")
def export(target: Any, output: str, **given: Any) -> None:
    """Write a tokenizer for another library, if that gives the same ids."""
    from beamtok.tokenizers.formats.export import export as files_for

    storage.check_writable(output)
    files = {
        storage.join(storage.absolute(output), name): content
        for name, content in files_for(load_tokenizer(given), target).items()
    }
    for path, content in files.items():
        if storage.read(path) not in (None, content):
            raise InputError(f"{path} exists and differs. Delete it, or use another folder.")
    for path, content in files.items():
        storage.write(path, content)
        click.echo(printable(path))


@click.command()
@click.argument("folder", metavar="DIR")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="PREFIX",
    help="Write PREFIX-train.bin and so on. If it ends with /, write PREFIX/train.bin.",
)
@options.as_json
def merge(folder: str, output: str, as_json: bool) -> None:
    """Join each split into one .bin and .idx, for Megatron or nanoGPT."""
    from beamtok import merge_shards

    show(merge_shards(folder, output), as_json)


COMMANDS = [merge, encode, decode, export]

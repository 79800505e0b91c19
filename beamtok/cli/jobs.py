"""The commands that run pipelines. They import them only then, so that --help is quick."""

import contextlib
import gc
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from beamtok.cli import options
from beamtok.cli.summaries import show
from beamtok.cli.terminal import show_progress
from beamtok.cli.tools import load_tokenizer
from beamtok.configs.loading import load_config, with_more_tokens
from beamtok.errors import UsageError

if TYPE_CHECKING:
    from beamtok.pipelines import Runner


def resume_collection() -> None:
    """The imports are done, for which `main` turned garbage collection off."""
    gc.freeze()
    gc.enable()


def make_runner(workers: int | None) -> Runner:
    from beamtok.pipelines import Runner

    resume_collection()
    return Runner(click.get_current_context().obj, workers, show_progress)


def _starter(given: dict[str, Any]) -> Callable[..., None]:
    """Take the options that every job has out of `given`, which leaves settings.

    Return a function that runs a job with them and shows its summary.
    """
    places, as_json = (list(given.pop("inputs")), given.pop("output")), given.pop("as_json")
    shared = {
        name: given.pop(name) for name in {"max_rejects", "dry_run", "allow_shrink"} & {*given}
    }
    runner = make_runner(given.pop("workers"))

    def start(job: Callable[..., Any], *arguments: Any, **more: Any) -> None:
        from beamtok.runners.runner import TemplateWritten

        with contextlib.suppress(TemplateWritten):
            show(job(*places, *arguments, runner=runner, **shared, **more), as_json)

    return start


@click.command(epilog=options.PRESETS)
@options.group(options.job, options.records, options.words, options.groups, options.training)
@options.group(options.dna, options.dataset, options.rows, options.budget, options.allow_shrink)
@click.option("--report/--no-report", default=True, help="Write DIR/report.html. Default: yes.")
def run(config: str | None, sizes: list[int], retrain: bool, report: bool, **given: Any) -> None:
    """Count words, train a tokenizer and write shards."""
    start = _starter(given)
    from beamtok import pipelines

    if len(sizes) > 1:
        raise UsageError("`run` takes one --vocab-size. Give several to `train`.")
    tokens = given.pop("more_special"), given.pop("more_added")
    settings = load_config(config, vocab_size=max(sizes, default=None), **given)
    start(pipelines.run, with_more_tokens(settings, *tokens), retrain=retrain, report=report)


@click.command(epilog=options.PRESETS)
@options.group(options.job, options.dataset, options.allow_shrink)
def prepare(config: str | None, **given: Any) -> None:
    """Write normalized sentences or documents."""
    start = _starter(given)
    from beamtok import pipelines

    start(pipelines.prepare, load_config(config, **given))


@click.command(epilog=options.PRESETS)
@options.group(options.job, options.records, options.words, options.groups, options.dna)
@options.allow_shrink
@click.option("--phrases", is_flag=True, default=None, help="Count phrases, for --superwords.")
def count(config: str | None, **given: Any) -> None:
    """Count words, for `train` to start from."""
    start = _starter(given)
    from beamtok import pipelines

    start(pipelines.count, load_config(config, **given))


@click.command(epilog=options.PRESETS)
@options.group(
    options.job, options.records, options.words, options.groups, options.training, options.dna
)
@click.option("--extend", metavar="PATH|NAME", help="Continue the merges of this tokenizer.")
@click.option("--new-tokens", type=click.IntRange(1), help="How many tokens --extend adds.")
@options.foreign
def train(
    config: str | None,
    sizes: list[int],
    retrain: bool,
    extend: str | None,
    new_tokens: int | None,
    **given: Any,
) -> None:
    """Learn a tokenizer from a corpus or from folders of counts."""
    inputs, start = list(given["inputs"]), _starter(given)
    from beamtok import pipelines

    base = None
    if extend:
        given["tokenizer"] = extend
        base = load_tokenizer(given)
    if new_tokens and (base is None or sizes):
        raise UsageError("--new-tokens goes with --extend, in place of --vocab-size.")
    if given.pop("revision", None) or given.pop("special_tokens", None):
        raise UsageError("--revision and --special-token describe the tokenizer given to --extend.")
    sizes = [base.vocab_size + new_tokens] if base is not None and new_tokens else sizes
    tokens = given.pop("more_special"), given.pop("more_added")
    settings = load_config(config, base=pipelines.underlying_settings(inputs, base), **given)
    settings = with_more_tokens(settings, *tokens)
    start(pipelines.train, settings, sizes=sizes, extend=base, retrain=retrain)


@click.command(epilog=options.PRESETS)
@options.group(
    options.tokenizer, options.job, options.records, options.dna, options.dataset, options.rows
)
@options.group(options.groups, options.budget, options.allow_shrink)
def tokenize(config: str | None, **given: Any) -> None:
    """Write shards of ids and masks, with any tokenizer."""
    start = _starter(given)
    from beamtok import pipelines

    tokenizer = load_tokenizer(given)
    start(pipelines.tokenize, tokenizer, config, **given)


@click.command()
@options.group(options.tokenizer, options.job, options.records, options.retrain)
@click.option("--vocab-size", type=int, required=True, metavar="N", help="Tokens to keep.")
def prune(config: str | None, **given: Any) -> None:
    """Cut a tokenizer down to the tokens that a corpus needs."""
    start = _starter(given)
    from beamtok import pipelines

    tokenizer = load_tokenizer(given)
    start(pipelines.prune, tokenizer, config, **given)


@click.command()
@click.argument("folder", metavar="DIR")
@options.group(options.workers, options.as_json)
def verify(folder: str, workers: int | None, as_json: bool) -> int:
    """Check that a dataset is whole and matches its inputs."""
    runner = make_runner(workers)
    from beamtok import pipelines

    verification = pipelines.verify(folder, runner=runner)
    show(verification, as_json)
    return 0 if verification.ok else 1


COMMANDS = [run, prepare, count, train, prune, tokenize, verify]

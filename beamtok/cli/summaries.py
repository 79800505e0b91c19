"""A job's summary, as JSON or as a few lines for people."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click
import msgspec

from beamtok.cli.terminal import amount, printable

if TYPE_CHECKING:
    from beamtok.pipelines.summary import DatasetSummary, RunSummary, TrainingSummary
    from beamtok.pipelines.verify import Verification

_Lines = Iterator[tuple[str, str]]
_CHANGES_SHOWN = 5


def show(summary: Any, as_json: bool) -> None:
    if as_json:
        click.echo(msgspec.json.encode(summary))
        return
    describe: Any = {"run": _run, "train": _training, "verify": _verification}.get(
        summary.job, _dataset
    )
    lines = list(describe(summary))
    if getattr(summary, "seconds", 0):
        lines.append(("Time", f"{summary.seconds:,.1f} s"))
    for label, text in lines:
        click.echo(f"{click.style(f'{label:<11}', bold=True)} {printable(text)}")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _run(summary: "RunSummary") -> _Lines:
    yield from _input(summary.tokenize or summary.count)
    yield from _training(summary.train)
    if summary.tokenize:
        yield from _output(summary.tokenize)
    yield "Counts", summary.count.output
    if summary.report:
        yield "Report", summary.report


def _dataset(summary: "DatasetSummary") -> _Lines:
    yield from _input(summary)
    yield from _output(summary)


def _input(summary: "DatasetSummary") -> _Lines:
    for kind, files in summary.read_as.items():
        yield "Read", f"{_count(files, 'file')} as {kind}"
    changes = defaultdict(list)
    for change in summary.changes:
        changes[change.what].append(change.detail)
    is_first_run = list(changes) == ["new"] and len(changes["new"]) == sum(summary.read_as.values())
    for what, details in changes.items() if summary.dry_run or not is_first_run else ():
        more = (
            f" and {len(details) - _CHANGES_SHOWN:,} more" if len(details) > _CHANGES_SHOWN else ""
        )
        yield what.capitalize(), ", ".join(details[:_CHANGES_SHOWN]) + more
    if not summary.dry_run:
        account = (
            f"{summary.written:,} written, {summary.empty:,} empty, {summary.rejected:,} rejected"
        )
        yield "Documents", f"{summary.documents:,} ({account}), {amount(summary.bytes, 'bytes')}"


def _output(summary: "DatasetSummary") -> _Lines:
    if summary.dry_run:
        yield (
            "Dry run",
            f"would do {summary.tasks_to_do:,} of {_count(summary.tasks, 'task')} in "
            f"{summary.output}",
        )
        return
    if summary.job == "count":
        yield "Words", f"{summary.words:,}, in {_count(summary.rows, 'row')} of counts"
    else:
        splits = ", ".join(f"{name} {rows:,}" for name, rows in summary.splits.items())
        yield "Rows", f"{summary.rows:,}" + (f" ({splits})" if len(summary.splits) > 1 else "")
    if summary.bytes_per_token:
        padding = f", and {summary.padding_tokens:,} of padding" if summary.padding_tokens else ""
        yield (
            "Tokens",
            f"{summary.tokens:,}{padding}; {summary.bytes_per_token:.2f} bytes per token; engine "
            f"{summary.engine}",
        )
    for name, count in summary.losses.items():
        yield "Note", f"{count:,} {name.replace('oov_bases', 'bases in <oov>').replace('_', ' ')}"
    if summary.parts_reused:
        yield (
            "Reused",
            f"{summary.parts_reused:,} of "
            f"{_count(summary.parts_reused + summary.parts_made, 'part')}",
        )
    state = "" if summary.published else ", unchanged"
    yield "Output", f"{summary.output} ({_count(summary.shards, 'shard')}{state})"


def _training(summary: "TrainingSummary") -> _Lines:
    if summary.counted:
        yield from _input(summary.counted)
    if summary.kept:
        yield "Tokenizer", f"kept {summary.output}; --retrain would replace it"
    elif summary.dry_run:
        yield "Dry run", f"would train {summary.output}"
    if summary.weights:
        yield (
            "Weights",
            ", ".join(
                f"{name} {weight:.3g}" for name, weight in sorted(summary.weights.items())[:20]
            ),
        )
    if summary.tokenizers:
        cut = (
            f"; {summary.cut_share:.2%} of the text was in words too rare to fit"
            if summary.cut_share
            else ""
        )
        yield "Learned", f"from {_count(summary.distinct_words, 'distinct word')}{cut}"
    for each in summary.tokenizers:
        fewer = f" of the {each.asked_size:,} allowed" if each.vocab_size < each.asked_size else ""
        yield "Tokenizer", f"{each.output} ({each.vocab_size:,} tokens{fewer})"
        if each.bytes_per_token:
            target = each.target_compression
            verdict = (
                f"; target {target} {'met' if each.bytes_per_token >= target else 'missed'}"
                if target
                else ""
            )
            yield "", f"{each.bytes_per_token:.2f} bytes per token on its training words{verdict}"
        yield "", f"{_count(each.check.round_trips, 'round trip')} passed"
        if each.check.sampled_rows:
            firsts = ", ".join(f"{piece!r} {share:.0%}" for piece, share in each.check.first_tokens)
            yield (
                "",
                f"sampled rows start with {firsts}; with '.' {each.check.period_first_share:.1%}",
            )


def _verification(summary: "Verification") -> _Lines:
    yield from (("Problem", problem) for problem in summary.problems)
    if summary.ok:
        yield (
            "Whole",
            f"{summary.output}: {_count(summary.shards, 'shard')}, {_count(summary.rows, 'row')}, "
            f"{_count(summary.tokens, 'token')}",
        )
        sample = f"{_count(summary.reencoded_rows, 'row')} made again from the inputs, and found"
        yield (
            "Sample",
            sample
            if summary.reencoded_rows
            else "no rows were made again: that needs the inputs, unchanged",
        )

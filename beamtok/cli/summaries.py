"""A job's summary, as JSON or as a few lines for people."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click
import msgspec

from beamtok.cli.terminal import amount, printable

if TYPE_CHECKING:
    from beamtok.dataset.summary import (
        DatasetSummary,
        PruningSummary,
        RunSummary,
        TokenizerSummary,
        TrainingSummary,
        Verification,
    )
    from beamtok.loader.merging import MergeSummary
    from beamtok.pipelines.report import ReportSummary

_Lines = Iterator[tuple[str, str]]
_LOSSES = {
    "oov_bases": "bases in <oov>",
    "parts_with_too_many_groups": "parts have over 1,000 groups, so no group's size is listed",
    "filtered_for_missing_field": "of the filtered documents lack a field that --where tests",
    "omitted_messages": "messages whose text the chat template leaves out",
    "omitted_reasonings": "messages whose reasoning the chat template leaves out",
    "omitted_tool_calls": "tool calls that the chat template leaves out",
}
_COLLAPSED = {"all": "line breaks and runs of white space", "horizontal": "runs of spaces and tabs"}


def show(summary: Any, as_json: bool) -> None:
    if as_json:
        click.echo(msgspec.json.encode(summary))
        return
    describers: Any = {
        "run": _run,
        "train": _training,
        "prune": _pruning,
        "merge": _merge,
        "verify": _verification,
        "report": _report,
    }
    lines = list(describers.get(summary.job, _dataset)(summary))
    if getattr(summary, "seconds", 0):
        lines.append(("Time", f"{summary.seconds:,.1f} s"))
    for label, text in lines:
        click.echo(f"{click.style(f'{label:<11}', bold=True)} {printable(text)}")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _run(summary: RunSummary) -> _Lines:
    yield from _input(summary.tokenize or summary.count)
    yield from _training(summary.train)
    if summary.tokenize:
        yield from _output(summary.tokenize)
    yield "Counts", summary.count.output
    if summary.report:
        yield "Report", summary.report


def _report(summary: ReportSummary) -> _Lines:
    basis = summary.figures.basis.bytes_per_token
    for each in summary.figures.tokenizers:
        ratio = each.overall.bytes_per_token
        yield "Tokenizer", f"{each.name}: {ratio:.2f} bytes per token ({basis})"
        if (parity := each.parity) and parity.gini is not None:
            cheapest, *_, dearest = sorted(parity.relative, key=parity.tokens.__getitem__)
            worst = f"{dearest} takes {parity.relative[dearest]:.2f} times the tokens of {cheapest}"
            yield "Parity", f"Gini {parity.gini:.3f}; {worst}"
    for finding in summary.figures.findings:
        yield "Note", f"{finding.tokenizer}: {finding.title}"
    yield "Report", summary.page
    yield "Figures", summary.json


def _dataset(summary: DatasetSummary) -> _Lines:
    yield from _input(summary)
    yield from _output(summary)


def _input(summary: DatasetSummary) -> _Lines:
    for kind, files in summary.read_as.items():
        yield "Read", f"{_count(files, 'file')} as {kind}"
    yield from _changes(summary)
    if not summary.dry_run:
        outcomes = (
            f"{summary.written:,} written, {summary.empty:,} empty, {summary.rejected:,} rejected"
        )
        outcomes += f", {summary.dropped:,} dropped as too long" if summary.dropped else ""
        outcomes += f", {summary.filtered:,} filtered out" if summary.filtered else ""
        outcomes += f", {summary.duplicate:,} duplicate" if summary.duplicate else ""
        outcomes += f", {summary.not_sampled:,} not sampled" if summary.not_sampled else ""
        yield "Documents", f"{summary.documents:,} ({outcomes}), {amount(summary.bytes, 'bytes')}"
        yield "Prepared", _preparation(summary)


def _preparation(summary: DatasetSummary) -> str:
    done = summary.prepared
    steps = ["split into sentences"] * done.sentences
    steps += [f"normalized to {done.unicode.upper()}"] * (done.unicode != "none")
    if done.whitespace != "none":
        steps.append(f"{_COLLAPSED[done.whitespace]} collapsed to one space")
    if summary.engine not in (None, "beamtok"):
        steps.append("any normalization that the tokenizer has")
    return "; ".join(steps) or "nothing changed"


def _additions(summary: DatasetSummary) -> str:
    units = {"chat": "chat that lacks it"}  # Its template may have written the token.
    listed = (
        f"{each.token} at the {each.place} of each {units.get(each.of, each.of)}"
        for each in summary.added
    )
    return ", ".join(listed) or "no start or end token"


def _changes(summary: DatasetSummary) -> _Lines:
    changes = defaultdict(list)
    for change in summary.changes:
        changes[change.what].append(change.detail)
    is_first_run = list(changes) == ["new"] and len(changes["new"]) == sum(summary.read_as.values())
    if summary.dry_run or not is_first_run:
        yield from ((what.capitalize(), _first_few(each)) for what, each in changes.items())


def _first_few(details: list[str], shown: int = 5) -> str:
    more = f" and {len(details) - shown:,} more" if len(details) > shown else ""
    return ", ".join(details[:shown]) + more


def _output(summary: DatasetSummary) -> _Lines:
    if summary.dry_run:
        to_do = f"{summary.tasks_to_do:,} of {_count(summary.tasks, 'task')}"
        yield "Dry run", f"would do {to_do} in {summary.output}"
        return
    if summary.job == "count":
        yield "Words", f"{summary.words:,}, in {_count(summary.rows, 'row')} of counts"
    else:
        splits = ", ".join(f"{name} {rows:,}" for name, rows in summary.splits.items())
        yield "Rows", f"{summary.rows:,}" + (f" ({splits})" if len(summary.splits) > 1 else "")
    if summary.bytes_per_token:
        padding = f", and {summary.padding_tokens:,} of padding" if summary.padding_tokens else ""
        ratio = f"{summary.bytes_per_token:.2f} bytes per token"
        yield "Tokens", f"{summary.tokens:,}{padding}; {ratio}; engine {summary.engine}"
        yield "Added", _additions(summary)
    if summary.repeated:
        yield "Repeated", f"a document was written again {_count(summary.repeated, 'time')}"
    yield from _groups(summary)
    if summary.learned_tokens:
        share = summary.learned_tokens / summary.tokens
        yield "Loss", f"on {summary.learned_tokens:,} tokens, {share:.1%} of all"
    for name, count in summary.losses.items():
        yield "Note", f"{count:,} {_LOSSES.get(name, name.replace('_', ' '))}"
    if summary.parts_reused:
        parts = _count(summary.parts_reused + summary.parts_made, "part")
        yield "Reused", f"{summary.parts_reused:,} of {parts}"
    state = "" if summary.published else ", unchanged"
    yield "Output", f"{summary.output} ({_count(summary.shards, 'shard')}{state})"


def _groups(summary: DatasetSummary, shown: int = 20) -> _Lines:
    for split, groups in summary.groups.items():
        tokens = max(1, sum(size.tokens for size in groups.values()))
        place = f" in {split}" if len(summary.splits) > 1 else ""
        for name, size in sorted(groups.items(), key=lambda each: -each[1].tokens)[:shown]:
            sizes = f"{_count(size.documents, 'document')}, {_count(size.tokens, 'token')}"
            yield "Group", f"{name or '(none)'}{place}: {sizes}, {size.tokens / tokens:.1%}"
        if len(groups) > shown:
            yield "", f"and {len(groups) - shown:,} more, which README.md lists"


def _training(summary: TrainingSummary) -> _Lines:
    if summary.counted:
        yield from _input(summary.counted)
    if summary.kept:
        yield "Tokenizer", f"kept {summary.output}; --retrain would replace it"
    elif summary.dry_run:
        yield "Dry run", f"would train {summary.output}"
    if summary.weights:
        weights = [f"{name} {weight:.3g}" for name, weight in sorted(summary.weights.items())]
        yield "Weights", _first_few(weights, shown=20)
    if summary.tokenizers:
        words = _count(summary.distinct_words, "distinct word")
        cut = f"; {summary.cut_share:.2%} of the text was in words too rare to fit"
        yield "Learned", f"from {words}{cut if summary.cut_share else ''}"
    for each in summary.tokenizers:
        yield from _tokenizer(each)


def _tokenizer(summary: TokenizerSummary) -> _Lines:
    fewer = (
        f" of the {summary.asked_size:,} allowed" if summary.vocab_size < summary.asked_size else ""
    )
    yield "Tokenizer", f"{summary.output} ({summary.vocab_size:,} tokens{fewer})"
    if ratio := summary.bytes_per_token:
        target = summary.target_compression
        verdict = f"; target {target} {'met' if ratio >= target else 'missed'}" if target else ""
        yield "", f"{ratio:.2f} bytes per token on its training words{verdict}"
    check = summary.check
    yield "", f"{_count(check.round_trips, 'round trip')} passed"
    if check.sampled_rows:
        firsts = ", ".join(f"{piece!r} {share:.0%}" for piece, share in check.first_tokens)
        yield "", f"sampled rows start with {firsts}; with '.' {check.period_first_share:.1%}"


def _pruning(summary: PruningSummary) -> _Lines:
    if not summary.counted:
        yield "Dry run", f"would write {summary.output}"
        return
    yield from _input(summary.counted)
    yield "Used", f"{summary.used_tokens:,} of the base's {summary.base_size:,} tokens"
    yield "Tokenizer", f"{summary.output} ({summary.vocab_size:,} tokens)"
    yield "", f"they make up {summary.kept_share:.2%} of the corpus's tokens under the base"


def _merge(summary: MergeSummary) -> _Lines:
    for split in summary.splits:
        sizes = f"{_count(split.documents, 'document')}, {_count(split.tokens, 'token')}"
        yield "Merged" if summary.written else "Unchanged", f"{split.prefix}.bin and .idx: {sizes}"
    yield "Ids", summary.dtype
    if added := sum(split.end_tokens_added for split in summary.splits):
        yield "Added", f"the end token to {_count(added, 'document')}"


def _verification(summary: Verification) -> _Lines:
    yield from (("Problem", problem) for problem in summary.problems)
    if not summary.ok:
        return
    sizes = [_count(summary.shards, "shard"), _count(summary.rows, "row")]
    sizes += [_count(summary.tokens, "token")] if summary.tokens else []
    yield "Whole", f"{summary.output}: {', '.join(sizes)}"
    if summary.reencoded_rows:
        rows = _count(summary.reencoded_rows, "row")
        yield "Sample", f"{rows} made again from the inputs, and found"
    else:
        yield "Sample", f"no row was made again, since {summary.not_reencoded}"

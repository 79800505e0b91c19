"""The job that cuts a tokenizer down to the tokens that a corpus needs."""

from collections.abc import Sequence
from typing import Any

from beamtok import storage
from beamtok.configs.loading import ConfigSource, refuse_given, with_default
from beamtok.configs.schema import Config, Output
from beamtok.counts import saved
from beamtok.counts.usage import UsageRecipe, read_uses
from beamtok.dataset import tokenizer_folder
from beamtok.dataset.summary import PruningSummary
from beamtok.dataset.update import Dataset, refuse_other_job
from beamtok.errors import UsageError
from beamtok.layout import REJECTS
from beamtok.pipelines.inputs import Documents
from beamtok.rows.settings import check_settings, with_settings
from beamtok.runners.context import Context
from beamtok.runners.runner import Job, Runner
from beamtok.tokenizers.formats.folder import ALL_NAMES, ID_MAP, to_json
from beamtok.tokenizers.sharing import SharedTokenizer
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.trainers.pruning import Pruner
from beamtok.transforms import Tokenize
from beamtok.transforms.stages import BatchFunction, shipped
from beamtok.transforms.writing import SaveCounts

_IN_EFFECT = ("allow_special", "shard_mb")


class _CountIds(Tokenize):
    recipe_type = UsageRecipe


def prune(
    inputs: str | Sequence[str],
    output: str,
    tokenizer: str | Tokenizer,
    config: ConfigSource = None,
    *,
    vocab_size: int,
    retrain: bool = False,
    runner: Runner | None = None,
    max_rejects: int | str = 0,
    dry_run: bool = False,
    map_documents: BatchFunction | None = None,
    map_version: str | None = None,
    **overrides: Any,
) -> PruningSummary:
    """Write a tokenizer of `vocab_size` tokens, and the map from its base's ids to its own."""
    base = tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer.load(tokenizer)
    Pruner(base, vocab_size)  # It refuses what cannot be pruned.
    output = storage.absolute(str(output))
    base, settings = with_settings(base, config, **overrides)
    if settings.dna or settings.prepare.whitespace != base.preparation.prepare.whitespace:
        raise UsageError(
            "`prune` must count the text as the pruned tokenizer will get it, so without collapsing "
            "whitespace or reading DNA. Leave out --config and --whitespace."
        )
    refuse_other_job(output, "prune")
    if saved.find(inputs):
        raise UsageError("These are counts of words, and `prune` needs text. Give it the corpus.")
    if not base.config:  # Line by line, no token with a line break would seem to be needed.
        settings = with_default(settings, documents="file")
    unused = [f"output.{name}" for name in Output.__struct_fields__ if name not in _IN_EFFECT]
    unused += ["input.group_by", "input.group_by_input", "input.keep_columns"]
    refuse_given(settings, dict.fromkeys(unused, "`prune` has no use for it"), Config())
    check_settings("tokenize", settings, base.config)
    function, own = (map_documents, map_version), (*ALL_NAMES, REJECTS)
    corpus = Documents(inputs, output, settings, *function, base.config, own)
    corpus.check(UsageRecipe, settings, base)

    with Job(runner, "prune", output, corpus.sources, writes=not dry_run) as job:
        context = job.context
        tokenizer_folder.refuse_unpruned(context.folder(output), retrain)
        if dry_run:
            return PruningSummary(output=output, dry_run=True, base_size=base.vocab_size)
        counted = (
            job.pipeline
            | corpus.read
            | _CountIds(base, settings)
            | SaveCounts(context, max_rejects)
        )
        arguments = (shipped(base, context), vocab_size, retrain, context)
        return job.run(counted, PruningSummary, _prune_and_publish, *arguments)


def _prune_and_publish(
    counted: Dataset, base: SharedTokenizer, size: int, retrain: bool, context: Context
) -> PruningSummary:
    tokenizer, counts, output = base.get(), saved.SavedCounts.of(counted), str(context.output)
    uses = read_uses(counts, tokenizer.vocab_size)
    files, old_ids = Pruner(tokenizer, size).prune(uses)
    id_map = to_json({old: new for new, old in enumerate(old_ids.tolist())}, indent=-1)
    pruned = {"": {**files, ID_MAP: id_map}}
    tokenizer_folder.publish(context.folder(output), pruned, counts.rejects(), retrain)
    return PruningSummary(
        output=output,
        counted=counted.summary,
        base_size=tokenizer.vocab_size,
        vocab_size=len(old_ids),
        used_tokens=int((uses > 0).sum()),
        kept_share=float(uses[old_ids].sum() / uses.sum()),
    )

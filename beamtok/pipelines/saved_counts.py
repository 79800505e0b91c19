"""Folders of counts as the input of training."""

import dataclasses
import os
from collections import Counter
from collections.abc import Sequence

from beamtok import storage
from beamtok.configs.loading import differences
from beamtok.configs.schema import Config, Input, Mixture, Prepare, Words
from beamtok.dataset.manifest import Manifest
from beamtok.dataset.reader import open_dataset, read_checked
from beamtok.errors import InputError, UsageError
from beamtok.pipelines.rejects import OUR_REJECTS
from beamtok.readers.listing.clutter import corpus_files, holds_dataset
from beamtok.readers.listing.sources import Source, as_inputs
from beamtok.runners.runner import Runner
from beamtok.tokenizers.trainers.word_counts import WordFinder
from beamtok.work.counts_files import CountsFile
from beamtok.work.mixing import Factors, Weights, choose_weights, measure_groups, whole_factors

_NOT_FOR_COUNTING = {"id_field", "keep_columns", "documents", "code_documents"}


@dataclasses.dataclass(frozen=True)
class SavedCounts:
    name: str  # The path as it was given.
    path: str
    manifest: Manifest

    @property
    def files(self) -> list[CountsFile]:
        return [CountsFile(self.path, shard) for shard in self.manifest.shards]

    def rejects(self) -> dict[str, bytes]:
        files = (file for file in self.manifest.other_files if OUR_REJECTS.fullmatch(file.path))
        return {file.path: read_checked(self.path, file) for file in files}

    @property
    def aliases(self) -> set[str]:
        """What the folder may be called when it is given a weight."""
        return {self.path, self.name, self.name.rstrip("/"), os.path.basename(self.path)}


def find(inputs: str | Sequence[str]) -> list[SavedCounts]:
    """Return the folders of counts, sorted by path, or nothing if the inputs are a corpus."""
    counts, others = [], []
    for path, name in sorted({storage.absolute(name): name for name in as_inputs(inputs)}.items()):
        if holds_dataset(path) and (manifest := open_dataset(path)[1]).kind == "count":
            corpus_files(storage.store_for(path).walk(path), path)  # Refuses text beside them.
            counts.append(SavedCounts(name, path, manifest))
        else:
            others.append(name)
    if counts and others:
        raise UsageError(
            f"{others[0]} is not a folder of counts, and other inputs are. Run `beamtok count` "
            "on it first."
        )
    return counts


def word_differences(one: Config, other: Config) -> list[str]:
    """Describe the differences in preparation and splitting, if they give other words."""

    def effective(config: Config) -> tuple[Prepare, Words]:
        patterns = WordFinder(config).pre_tokenizer.patterns  # A name and its regex are the same.
        return config.prepare, Words(patterns, config.words.prefix_space)

    if effective(one) == effective(other):
        return []
    return [
        *differences(one.prepare, other.prepare, "prepare."),
        *differences(one.words, other.words, "words."),
    ]


def check_alike(counts: Sequence[SavedCounts], config: Config) -> None:
    """Raise unless all were counted as the first was, and as `config` would count."""
    first = counts[0]
    pairs = [(each, first.manifest.settings, first.name) for each in counts[1:]]
    for saved, settings, other in [*pairs, (first, config, "this training")]:
        if changed := word_differences(saved.manifest.settings, settings):
            raise InputError(
                f"{saved.name} was counted with other preparation than {other} "
                f"({'; '.join(changed)}). Count again with the same settings."
            )
    readings = [Input(), *(saved.manifest.settings.input for saved in counts)]
    for name in sorted(set(Input.__struct_fields__) - _NOT_FOR_COUNTING):
        if all(getattr(config.input, name) != getattr(each, name) for each in readings):
            raise UsageError(
                f"{first.name} holds counts, so input.{name} can no longer apply. Leave it out, "
                "or count again with it."
            )


def check_mixable(mixture: Mixture, counted_with: Sequence[Config], are_saved: bool) -> None:
    """Raise if there is only one lot of text, so that the mixture would quietly do nothing."""
    if len(counted_with) > 1 or counted_with[0].input.is_grouped:
        return
    if mixture.temperature != 1 or (mixture.weights and not are_saved):
        raise UsageError(
            "Weights and a temperature need groups. Count with --group-by FIELD or "
            "--group-by-input, or train on several folders of counts."
        )


def check_weighted_inputs(config: Config, sources: Sequence[Source]) -> None:
    """Check the weights before counting, where the groups are the INPUTs and so already known."""
    if config.input.group_by_input:
        choose_weights({"": {source.input: 1 for source in sources}}, {"": ()}, config.mixture)


def weights_for(
    counts: Sequence[SavedCounts], mixture: Mixture, runner: Runner, scratch: str
) -> tuple[Weights, Factors]:
    """Return every group's weight and its factor for the counts, or none if there is no mixture."""
    if mixture == Mixture():
        return {}, {}
    files = [file for saved in counts for file in saved.files]
    measured = runner.map("Measuring", measure_groups, files, dict[str, int], scratch)
    sizes = {saved.path: Counter[str]() for saved in counts}
    for file, groups in zip(files, measured, strict=True):
        sizes[file.folder].update(groups)
    weights = choose_weights(sizes, {saved.path: saved.aliases for saved in counts}, mixture)
    return weights, whole_factors(weights, sizes)


def by_name(weights: Weights, counts: Sequence[SavedCounts]) -> dict[str, float]:
    """Name each weight other than 1 for people: by its group, its folder, or both."""
    return {
        ":".join(filter(None, [saved.name if len(counts) > 1 else "", group])) or "no group": weight
        for saved in counts
        for group, weight in sorted(weights.get(saved.path, {}).items())
        if weight != 1
    }

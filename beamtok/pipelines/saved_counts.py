"""Folders of counts as the input of training."""

import functools
import os
from collections import Counter
from collections.abc import Sequence

import msgspec

from beamtok import storage
from beamtok.configs.loading import differences
from beamtok.configs.schema import Config, Mixture, Prepare, Words
from beamtok.dataset.manifest import MANIFEST, Manifest, StoredFile
from beamtok.dataset.reader import open_dataset
from beamtok.dataset.staging import Staging
from beamtok.errors import InputError, UsageError
from beamtok.pipelines.gathering import sum_spills
from beamtok.pipelines.runner import Runner
from beamtok.tokenizers.counts import WordFinder
from beamtok.work.mixing import CountsFile, choose_weights, measure_groups, spill_weighted

Folders = dict[str, Manifest]  # By the path as it was given.


def find(inputs: str | Sequence[str]) -> Folders:
    """Return the folders of counts, or nothing if the inputs are a corpus."""
    given = list(map(str, inputs)) if isinstance(inputs, list | tuple) else [str(inputs)]
    found = {}
    for path in {storage.absolute(path): path for path in given}.values():
        if storage.store_for(path).info(storage.join(storage.absolute(path), MANIFEST)):
            found[path] = open_dataset(path)[1]
    counts = {path: manifest for path, manifest in found.items() if manifest.kind == "count"}
    if counts and (others := {*map(storage.absolute, given)} - {*map(storage.absolute, counts)}):
        raise UsageError(
            f"{min(others)} is not a folder of counts, and other inputs are. Run `beamtok count` "
            "on it first."
        )
    return counts


def settings_of(counts: Folders) -> Config:
    """Return the settings that the first folder was counted for."""
    manifest = next(iter(counts.values()))
    return manifest.counted_for or manifest.settings


def word_differences(one: Config, other: Config) -> list[str]:
    """Describe the differences that give a tokenizer other words."""

    def essentials(config: Config) -> Config:
        finder = WordFinder(config)
        prepare = Prepare(False, config.prepare.unicode, config.prepare.whitespace)
        return Config(
            prepare=prepare, words=Words(finder.splitter.patterns, config.words.prefix_space)
        )

    if essentials(one) == essentials(other):
        return []
    return list(
        differences(
            Config(prepare=one.prepare, words=one.words),
            Config(prepare=other.prepare, words=other.words),
        )
    )


def check_alike(counts: Folders, config: Config) -> None:
    first = next(iter(counts))
    for path, manifest in counts.items():
        for other, name in ((counts[first].settings, first), (config, "this training")):
            changed = word_differences(manifest.settings, other)
            if manifest.settings.prepare.sentences != other.prepare.sentences and not changed:
                changed = list(differences(manifest.settings.prepare, other.prepare, "prepare."))
            if changed:
                raise InputError(
                    f"{path} was counted with other preparation than {name} "
                    f"({'; '.join(changed)}). Count again with the same settings."
                )


def mixed(
    counts: Folders, mixture: Mixture, staging: Staging, runner: Runner
) -> tuple[list[CountsFile], dict[str, float]]:
    """Return files in which each word occurs once, and the weights that went into them."""
    folders = {storage.absolute(path): path for path in counts}
    files = [
        CountsFile(folder, shard)
        for folder in sorted(folders)
        for shard in counts[folders[folder]].shards
    ]
    grouped = any(
        each.settings.input.group_by or each.settings.input.group_by_input
        for each in counts.values()
    )
    if len(counts) == 1 and not grouped and not mixture.weights:
        return files, {}
    sizes: dict[str, Counter[str]] = {folder: Counter() for folder in folders}
    for file, found in zip(
        files,
        runner.map("Measuring", measure_groups, files, dict[str, int], staging.path()),
        strict=True,
    ):
        sizes[file.folder].update(found)
    names = {
        folder: [folder, path, path.rstrip("/"), os.path.basename(folder)]
        for folder, path in folders.items()
    }
    weights = choose_weights(sizes, names, mixture)
    spilled = runner.map(
        "Weighting",
        functools.partial(spill_weighted, staging, weights),
        files,
        list[StoredFile],
        staging.path(),
    )
    summed = sum_spills(
        staging, [file for each in spilled for file in each], {}, runner, weighted=True
    )
    staged = [
        msgspec.structs.replace(file, path=staging.path_of(file)[len(staging.folder) + 1 :])
        for file in summed
    ]
    shown = {
        group or folders[folder]: weight
        for folder in weights
        for group, weight in weights[folder].items()
    }
    return [
        CountsFile(staging.folder, file) for file in staged
    ], shown if mixture != Mixture() else {}

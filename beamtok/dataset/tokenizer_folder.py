"""Keeping and publishing the tokenizers in an output folder."""

from collections.abc import Mapping

import msgspec

from beamtok import storage
from beamtok.configs.loading import differences
from beamtok.configs.schema import Config
from beamtok.dataset.publishing import OutputFolder
from beamtok.dataset.rejects import OUR_REJECTS
from beamtok.dataset.summary import TrainingSummary
from beamtok.errors import InputError, UsageError
from beamtok.layout import REJECTS
from beamtok.tokenizers.formats import folder as formats
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.trainers.trainer import Trained

_REMEDY = "use another folder, or give --retrain to replace it."


class TrainingFacts(msgspec.Struct, frozen=True):
    extends: str | None = None  # The base's fingerprint.
    distinct_words: int = 0
    cut_share: float = 0.0
    compression: list[tuple[int, float]] = []


def is_kept(
    folder: OutputFolder, goals: Mapping[str, Config], base: Tokenizer | None, retrain: bool
) -> bool:
    """Tell whether the folder's tokenizers stay. Raise if they may neither stay nor be replaced."""
    kept = []
    for place, config in goals.items():
        root = _root(folder, place)
        if _has_ours(folder, place) and not retrain:
            if changed := _changes(root, config, base):
                raise UsageError(
                    f"{root} has a tokenizer with other settings ({'; '.join(changed)}). A model "
                    f"may depend on it: {_REMEDY}"
                )
            kept.append(root)
    if 0 < len(kept) < len(goals):
        raise UsageError(f"{kept[0]} already has a tokenizer: {_REMEDY}")
    return bool(kept)


def refuse_unpruned(folder: OutputFolder, retrain: bool) -> None:
    """Raise before any work. A pruned tokenizer may yet turn out to be the very same."""
    if _has_ours(folder, "") and not (retrain or folder.sizes(formats.ID_MAP)):
        raise UsageError(f"{folder.path} already has a tokenizer: {_REMEDY}")


def with_training_facts(
    trained: Trained, summary: TrainingSummary, base: Tokenizer | None
) -> formats.Files:
    facts = TrainingFacts(
        _fingerprint(base), summary.distinct_words, summary.cut_share, trained.compression
    )
    files = {formats.TRAINING: formats.to_json(facts, indent=-1), **trained.files}
    if base is not None:
        files[formats.NEW_TOKENS] = formats.to_json(trained.old_ids, indent=-1)
    return files


def publish(
    folder: OutputFolder,
    tokenizers: Mapping[str, formats.Files],
    rejects: formats.Files,
    retrain: bool,
) -> None:
    """Put tokenizers in their places. The very same one may be there, from an earlier attempt."""
    folder.complete_publishing()
    files = {place + name: own[name] for place, own in tokenizers.items() for name in own}
    taken = [_root(folder, place) for place in tokenizers if _has_ours(folder, place)]
    stored = (storage.read(storage.join(folder.path, path)) == files[path] for path in files)
    if taken and not retrain and not all(stored):
        raise UsageError(f"{taken[0]} already has a tokenizer: {_REMEDY}")
    arriving = [folder.staging.put(*file) for file in {**rejects, **files}.items()]
    names = (*formats.ALL_NAMES, formats.TEMPLATES)
    old = folder.sizes(*(place + name for place in tokenizers for name in names))
    folder.publish(arriving, [*old, *filter(OUR_REJECTS.fullmatch, folder.sizes(REJECTS))])


def _has_ours(folder: OutputFolder, place: str) -> bool:
    present = folder.sizes(*(place + name for name in formats.ALL_NAMES))
    if present and place + formats.RECORD not in present:
        raise UsageError(
            f"beamtok did not write {storage.join(folder.path, min(present))}, so it will not "
            "replace it. Use another folder."
        )
    return bool(present)


def trained_with(root: str) -> Config | None:
    """Return the settings of the tokenizer at `root`, if there is one."""
    return _records(root)[0] if storage.read(storage.join(root, formats.RECORD)) else None


def _changes(root: str, config: Config, base: Tokenizer | None) -> list[str]:
    """Describe how the tokenizer at `root` was trained otherwise."""
    settings, facts = _records(root)
    changed = list(differences(settings or Config(), formats.training_settings(config)))
    if base is not None and facts.extends not in (None, base.fingerprint):
        # A fingerprint also changes with the way that a later beamtok writes a base's files.
        has_base = Tokenizer.load(root).engine.tokens[: base.vocab_size] == base.engine.tokens
    else:
        has_base = facts.extends == _fingerprint(base)
    return changed + ["the base to extend"] * (not has_base)


def _records(root: str) -> tuple[Config | None, TrainingFacts]:
    record, facts = (
        storage.read(storage.join(root, name)) for name in (formats.RECORD, formats.TRAINING)
    )
    try:
        settings = formats.read_record(record or b"").config
        return settings, msgspec.json.decode(facts or b"{}", type=TrainingFacts)
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(
            f"The tokenizer in {root} cannot be read ({error}). Put back a good copy, {_REMEDY}"
        ) from error


def _root(folder: OutputFolder, place: str) -> str:
    return storage.join(folder.path, place).rstrip("/")


def _fingerprint(base: Tokenizer | None) -> str | None:
    return None if base is None else base.fingerprint

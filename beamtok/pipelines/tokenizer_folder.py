"""Keeping, checking and publishing the tokenizers in an output folder."""

from collections.abc import Mapping, Sequence

from beamtok import storage
from beamtok.configs.loading import differences
from beamtok.configs.schema import Config
from beamtok.dataset.manifest import REJECTS
from beamtok.dataset.publishing import OutputFolder
from beamtok.errors import UsageError
from beamtok.pipelines.rejects import OUR_REJECTS
from beamtok.pipelines.summary import TokenizerSummary
from beamtok.tokenizers.formats import folder as formats
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.transforms.counting import Training
from beamtok.work.checking import check_tokenizer

TRAINING, NEW_TOKENS = EXTRA_NAMES = ("training.json", "new_tokens.json")
_ALL_NAMES = (*formats.NAMES, *EXTRA_NAMES)


def is_kept(
    folder: OutputFolder, goals: Mapping[str, Config], base: Tokenizer | None, retrain: bool
) -> bool:
    """Tell whether the folder's tokenizers stay. Raise if they may neither stay nor be replaced."""
    found = []
    for place, config in goals.items():
        root = storage.join(folder.path, place).rstrip("/")
        record = storage.read(storage.join(root, formats.RECORD))
        if record is None and (foreign := folder.sizes(*(place + name for name in _ALL_NAMES))):
            raise UsageError(
                f"beamtok did not write {storage.join(folder.path, min(foreign))}, so it will not "
                "replace it. Use another folder."
            )
        if record is not None and not retrain:
            changed = list(
                differences(
                    Tokenizer.load(root).config or Config(), formats.training_settings(config)
                )
            )
            facts = formats.from_json(storage.read(storage.join(root, TRAINING)) or b"{}")
            changed += ["the base to extend"] * (facts.get("extends") != _fingerprint(base))
            if changed:
                raise UsageError(
                    f"{root} has a tokenizer with other settings ({'; '.join(changed)}). A model "
                    "may "
                    "depend on it: use another folder, or give --retrain to replace it."
                )
            found.append(root)
    if 0 < len(found) < len(goals):
        raise UsageError(
            f"{found[0]} already has a tokenizer. Use another folder, or give --retrain to replace "
            "it."
        )
    return bool(found)


def publish(
    folder: OutputFolder,
    goals: Mapping[str, Config],
    training: Training,
    base: Tokenizer | None,
    sample: Sequence[str],
) -> list[TokenizerSummary]:
    arriving, summaries = [], []
    for (place, config), trained in zip(goals.items(), training.trained, strict=True):
        tokenizer = Tokenizer(trained.files)
        summaries.append(
            TokenizerSummary(
                output=storage.join(folder.path, place).rstrip("/"),
                vocab_size=tokenizer.vocab_size,
                asked_size=config.model.rounded_size,
                bytes_per_token=trained.compression[-1][1] if trained.compression else None,
                target_compression=config.model.target_compression,
                check=check_tokenizer(tokenizer, sample),
            )
        )
        facts = {
            "extends": _fingerprint(base),
            "distinct_words": training.words,
            "cut_share": training.cut_share,
            "compression": trained.compression,
        }
        files = {TRAINING: formats.to_json(facts, indent=-1), **trained.files}
        files |= (
            {NEW_TOKENS: formats.to_json(trained.old_ids, indent=-1)} if base is not None else {}
        )
        arriving += [folder.staging.put(place + name, content) for name, content in files.items()]
    old = folder.sizes(*(place + name for place in goals for name in _ALL_NAMES))
    folder.publish(arriving, [*old, *filter(OUR_REJECTS.fullmatch, folder.sizes(REJECTS))])
    return summaries


def _fingerprint(base: Tokenizer | None) -> str | None:
    return None if base is None else base.fingerprint

"""From word counts to the files of one tokenizer, or of one for each of several sizes."""

import dataclasses
from collections.abc import Iterator, Sequence

import msgspec

from beamtok.configs.schema import Config, Words
from beamtok.errors import InputError, UsageError
from beamtok.tokenizers.bpe import Bpe
from beamtok.tokenizers.bpe_engine import BpeEngine
from beamtok.tokenizers.bpe_training import Learned, Progress, learn_bpe
from beamtok.tokenizers.counts import WordCounts
from beamtok.tokenizers.formats import folder
from beamtok.tokenizers.formats.folder import Definition, Files
from beamtok.tokenizers.literals import AddedToken
from beamtok.tokenizers.ragged import Ragged
from beamtok.tokenizers.unigram import learn_unigram


@dataclasses.dataclass(frozen=True)
class Trained:
    files: Files
    compression: list[tuple[int, float]]  # Vocabulary size, and bytes per token at that size.
    old_ids: dict[int, list[int]]  # How the base of an extension spells each new token.


def train_files(
    counts: WordCounts,
    config: Config,
    sizes: Sequence[int] = (),
    base: Files | None = None,
    progress: Progress = lambda _: None,
) -> Iterator[Trained]:
    """Yield a tokenizer for each of `sizes`, largest first, or else one of the configured size."""
    if not len(counts.words) and not config.dna:
        raise InputError("There is no text to train on. Check the input and --text-field.")
    base_model = extendable_model(folder.define(base)) if base else None
    learned: Learned | None = None
    for size in sorted(set(sizes or [config.model.vocab_size]), reverse=True):
        recorded = with_size(config, size)
        settings = with_size(config, recorded.model.rounded_size)
        if config.model.kind == "unigram":
            model_file = {folder.SENTENCEPIECE: learn_unigram(counts, settings)}
            files = folder.compose(model_file, folder.role_settings(config), recorded)
        else:
            if learned and not learned.model.characters:
                learned = learned.first(settings.model.vocab_size)
            else:
                learned = learn_bpe(counts, settings, base_model, progress)
            files = folder.compose_bpe(
                _filled(learned.model, config.model.multiple_of), recorded, base
            )
        if config.dna:
            files = folder.with_dna(files, config.dna, folder.define(files).engine.size, recorded)
        old_ids = _old_ids(learned.model, base_model) if learned and base_model else {}
        yield Trained(files, learned.compression if learned else [], old_ids)


def with_size(config: Config, size: int) -> Config:
    return msgspec.structs.replace(
        config, model=msgspec.structs.replace(config.model, vocab_size=size)
    )


def extendable_model(base: Definition) -> Bpe:
    if not isinstance(base.engine, BpeEngine) or base.engine.model.characters:
        raise UsageError(
            "Only a byte-level BPE tokenizer can be extended. Train a new one instead."
        )
    return base.engine.model


def settings_to_extend(base: Definition) -> Config:
    """Return the settings under which words are counted as `base` splits them."""
    model, config = extendable_model(base), base.config or Config()
    patterns = model.splitter.patterns
    own_words = Words(patterns[0] if len(patterns) == 1 else patterns, model.prefix_space)
    prepare = msgspec.structs.replace(config.prepare, **dataclasses.asdict(model.normalizer))
    return msgspec.structs.replace(
        config, prepare=prepare, words=config.words if base.config else own_words
    )


def _filled(model: Bpe, multiple: int) -> Bpe:
    """Where the merges ran out early, reach a multiple with tokens that no text produces."""
    size = len(model.tokens)
    fillers = [
        AddedToken(token_id, f"<|unused_{token_id}|>")
        for token_id in range(size, size + -size % multiple)
    ]
    tokens = Ragged.concatenate(
        [model.tokens, Ragged.from_texts([token.content for token in fillers])]
    )
    return dataclasses.replace(model, tokens=tokens, added=(*model.added, *fillers))


def _old_ids(model: Bpe, base: Bpe) -> dict[int, list[int]]:
    spelled = base.encode_words(model.tokens.slice(len(base.tokens), len(model.tokens)))
    return dict(enumerate(spelled.to_lists().to_pylist(), len(base.tokens)))

"""From word counts to the files of one tokenizer, or of one for each of several sizes."""

import dataclasses
from collections.abc import Iterator, Sequence

import msgspec

from beamtok.configs.patterns import PATTERNS
from beamtok.configs.schema import Config, Mixture, Prepare, Words
from beamtok.errors import InputError, UsageError
from beamtok.ragged import Ragged
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.formats import folder
from beamtok.tokenizers.formats.folder import Files
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.models.engine import Engine
from beamtok.tokenizers.trainers.bpe_training import Learned, Progress, TrainingText, learn_bpe
from beamtok.tokenizers.trainers.unigram import learn_unigram
from beamtok.tokenizers.trainers.vocabulary import check_vocab_size
from beamtok.tokenizers.trainers.word_cap import cap_words
from beamtok.tokenizers.trainers.word_counts import WordCounts, WordFinder, counts_phrases

_PATTERN_NAMES = {pattern: name for name, pattern in PATTERNS.items()}


@dataclasses.dataclass(frozen=True)
class Trained:
    files: Files
    compression: list[tuple[int, float]]  # Vocabulary size, and bytes per token at that size.
    old_ids: dict[int, list[int]]  # How the base of an extension spells each new token.


def training_text(counts: WordCounts, config: Config) -> TrainingText:
    """Do in memory what `LearnTokenizer` spreads over workers."""
    limit = config.model.max_word_bytes
    words = WordFinder(config).split_phrases([counts]) if counts_phrases(config) else counts
    phrases = cap_words(counts, limit, sample=True) if config.model.superwords else None
    return TrainingText(cap_words(words, limit), phrases)


def train_files(
    text: TrainingText,
    config: Config,
    sizes: Sequence[int] = (),
    base: Files | None = None,
    progress: Progress = lambda _: None,
) -> Iterator[Trained]:
    """Yield a tokenizer for each of `sizes`, largest first, or else one of the configured size."""
    if not len(text.words.words) and not config.dna:
        raise InputError("There is no text to train on. Check the input and --text-field.")
    base_model = base_settings = None
    if base:
        definition = folder.Definition(base)
        base_model = extendable_model(definition.engine)
        base_settings = settings_to_extend(definition.engine, definition.config)
        base = folder.with_roles_named(definition)
    learned: Learned | None = None
    for size in sorted(set(sizes or [config.model.vocab_size]), reverse=True):
        recorded = with_size(config, size)
        check_training(recorded, base_settings)
        settings = with_size(config, recorded.model.rounded_size)
        if config.model.kind == "unigram":
            files = folder.compose_unigram(learn_unigram(text.words, settings), recorded)
        else:
            if learned and not (learned.model.characters or config.model.superwords):
                learned = learned.first(settings.model.vocab_size)
            else:
                learned = learn_bpe(text, settings, base_model, progress)
            files = folder.compose_bpe(
                _filled(learned.model, config.model.multiple_of), recorded, base
            )
        if config.dna:
            files = folder.with_dna(folder.Definition(files), config.dna, recorded)
        old_ids = _old_ids(learned.model, base_model) if learned and base_model else {}
        yield Trained(files, learned.compression if learned else [], old_ids)


def check_training(config: Config, base: Config | None = None) -> None:
    """Refuse the settings that training would ignore. `base` is from `settings_to_extend`.

    This is not for a tokenizer that is kept: it may have been trained with such a setting.
    """
    check_vocab_size(config)
    model = config.model
    if model.kind == "unigram" and model.min_frequency > 1:
        raise UsageError(
            "--min-frequency limits merges, and a unigram model has none. Give --min-frequency 0, "
            "or --model bpe."
        )
    if model.kind == "unigram" and model.target_compression:
        raise UsageError(
            "Only BPE measures its compression as it learns. Leave out --target-compression and "
            "--stop-at-target, or give --model bpe."
        )
    if base and model.alphabet != base.model.alphabet:
        raise UsageError("An extension keeps its base's ids. Leave out model.alphabet.")
    if base and model.superwords != base.model.superwords:
        raise UsageError(
            "An extension keeps its base's pattern, which decides whether words can be joined. "
            "Leave out --superwords, or train a new tokenizer."
        )
    is_byte_level = model.kind == "bpe" and model.alphabet.endswith("bytes")
    if model.superwords and not is_byte_level:
        raise UsageError(
            "Only byte-level BPE can have superwords. Give --superwords 0, or use --model bpe with "
            "a preset such as lossless."
        )
    if config.mixture.has_parity and not is_byte_level:
        raise UsageError(
            "Only byte-level BPE can be trained for parity. Use --model bpe with a preset such as "
            "lossless, or give --temperature in place of --parity or --ratio."
        )
    _check_parity(config)
    WordFinder(config)  # It refuses a pattern that cannot find phrases.


def _check_parity(config: Config) -> None:
    mixture, first_size = config.mixture, len(config.special.all_tokens) + 256
    if mixture.parity and mixture.ratios:
        raise UsageError("--ratio stands in for parallel text. Give either it or --parity.")
    if mixture.parity_after and not mixture.has_parity:
        raise UsageError("--parity-after needs --parity or --ratio. Add one, or leave it out.")
    if mixture.has_parity and first_size + mixture.parity_after >= config.model.rounded_size:
        raise UsageError(
            f"--parity-after {mixture.parity_after} leaves no merge for parity in a vocabulary of "
            f"{config.model.vocab_size:,}. Lower it, or raise --vocab-size."
        )
    if mixture.has_parity and mixture.temperature != 1 and not mixture.parity_after:
        raise UsageError(
            "Parity decides each language's share of the merges, so --temperature would have no "
            "effect. Leave it out, or give it some ordinary merges with --parity-after."
        )


def refuse_mixture(config: Config) -> None:
    if config.input.is_grouped or config.mixture != Mixture():
        raise UsageError(
            "Only the jobs `train` and `run` weight groups or seek parity. Use one of them."
        )


def with_size(config: Config, size: int) -> Config:
    return msgspec.structs.replace(
        config, model=msgspec.structs.replace(config.model, vocab_size=size)
    )


def extendable_model(engine: Engine) -> Bpe:
    if not engine.model or engine.model.characters:
        raise UsageError(
            "Only a byte-level BPE tokenizer can be extended. Train a new one instead."
        )
    return engine.model


def settings_to_extend(engine: Engine, trained_with: Config | None) -> Config:
    """Return the settings under which words are counted as a base splits them."""
    model = extendable_model(engine)
    if trained_with:  # Its mixture and its target were for other text.
        limits = msgspec.structs.replace(trained_with.model, stop_at_target=False)
        return msgspec.structs.replace(trained_with, model=limits, mixture=Mixture())
    patterns = [_PATTERN_NAMES.get(pattern, pattern) for pattern in model.pre_tokenizer.patterns]
    words = Words(patterns[0] if len(patterns) == 1 else tuple(patterns), model.prefix_space)
    return Config(prepare=Prepare(**dataclasses.asdict(model.normalizer)), words=words)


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

"""From word counts to the files of one tokenizer, or of one for each of several sizes."""

import dataclasses
from collections.abc import Iterator, Sequence

import msgspec

from beamtok.configs.schema import Config, Mixture
from beamtok.errors import InputError, UsageError
from beamtok.ragged import Ragged
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.formats import folder
from beamtok.tokenizers.formats.folder import Files
from beamtok.tokenizers.models import byte_names
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.trainers.bpe_training import Learned, Progress, TrainingText, learn_bpe
from beamtok.tokenizers.trainers.extension import Base
from beamtok.tokenizers.trainers.unigram import learn_unigram
from beamtok.tokenizers.trainers.vocabulary import check_vocab_size
from beamtok.tokenizers.trainers.word_cap import cap_words
from beamtok.tokenizers.trainers.word_counts import WordCounts, WordFinder, counts_phrases

_BYTE_NAMES = frozenset(byte_names.to_name(bytes(range(256))))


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
    base: Base | None = None,
    progress: Progress = lambda _: None,
) -> Iterator[Trained]:
    """Yield a tokenizer for each of `sizes`, largest first, or else one of the configured size."""
    if not len(text.words.words) and not config.dna:
        raise InputError("There is no text to train on. Check the input and --text-field.")
    # Otherwise the start, or where the stages end, depends on the size.
    is_nested = not config.model.superwords and (not base or base.is_byte_level)
    learned: Learned | None = None
    old_ids: dict[int, list[int]] = {}
    for size in sorted(set(sizes or [config.model.vocab_size]), reverse=True):
        recorded = with_size(config, size)
        check_training(recorded, base.settings if base else None)
        settings = with_size(config, recorded.model.rounded_size)
        if config.model.kind == "unigram":
            files = folder.compose_unigram(learn_unigram(text.words, settings), recorded)
        else:
            if learned and is_nested and not learned.model.characters:
                learned = learned.first(settings.model.vocab_size)
            else:
                learned = learn_bpe(text, settings, base, progress)
            model = _filled(learned.model, config.model.multiple_of)
            if base:
                base.check_grown(learned.model, config)
                files, old_ids = base.compose(model, recorded), base.old_ids(learned.model)
            else:
                files = folder.compose_bpe(model, recorded)
        if config.dna:
            files = folder.with_dna(folder.Definition(files), config.dna, recorded)
        yield Trained(files, learned.compression if learned else [], old_ids)


def check_training(config: Config, base: Config | None = None) -> None:
    """Refuse the settings that training would ignore. `base` are those of a `Base`.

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
    if config.words.scripts and not base:
        raise UsageError(
            "--scripts confines an extension, and so do counts that were made with it. Give "
            "`train` a tokenizer to --extend, or leave --scripts out."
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
    _check_added(config, is_byte_level)
    WordFinder(config)  # It refuses a pattern that cannot find phrases.


def _check_added(config: Config, is_byte_level: bool) -> None:
    for token in config.special.added:
        if is_byte_level and not token.isascii() and _BYTE_NAMES.issuperset(token):
            raise UsageError(
                f"Hugging Face's byte-level decoder would take the letters of {token!r} for bytes, "
                "and garble them. Spell it in ASCII, or let training learn it."
            )
        normalized = Normalizer.of(config.prepare).apply(Ragged.from_texts([f"<{token}>"]))
        if normalized.to_strings().to_pylist() != [f"<{token}>"]:
            raise UsageError(
                f"Normalization would change {token!r}, so no text would give that token. Spell it "
                "as it is once normalized."
            )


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

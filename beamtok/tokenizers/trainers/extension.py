"""The base of an extension: how its words are counted, where learning starts, and what is saved.

New tokens follow the base's last id, and new merges rank after all of its own. They are learned
from words as the base encodes them, so no old merge can take the parts of a new token away.
"""

import abc
import dataclasses
import functools
from collections.abc import Callable, Sequence

import msgspec

from beamtok.configs.loading import with_default
from beamtok.configs.patterns import PATTERNS
from beamtok.configs.schema import Config, Mixture, Prepare, Words
from beamtok.errors import InputError, UsageError
from beamtok.ragged import Ragged, owners, starts_character
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.formats import extended_files, folder
from beamtok.tokenizers.formats.folder import Files
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.models.subword_engine import SubwordEngine
from beamtok.tokenizers.models.subwords import CharacterBpe
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.normalizer_steps import METASPACE, Ours, Precompiled, Replace, Step
from beamtok.tokenizers.pre_tokenizer import PreTokenizer
from beamtok.tokenizers.trainers.scripts import Scripts
from beamtok.tokenizers.trainers.word_counts import WordCounts, sum_by_word

MIN_FREQUENCY = 10  # A model cannot learn the embedding of a token that it hardly sees.
_PATTERN_NAMES = {pattern: name for name, pattern in PATTERNS.items()}


class Base(abc.ABC):
    is_byte_level: bool

    def __init__(self, tokenizer: folder.Definition, model: Bpe) -> None:
        self._tokenizer, self._model, self.size = tokenizer, model, len(model.tokens)

    @functools.cached_property
    def settings(self) -> Config:
        """What an extension starts from. Words are counted under these as the base splits them."""
        trained_with, own = self._tokenizer.config, self._own_settings()
        config = trained_with or own
        # Its scripts, its mixture and its target were for other text.
        words = own.words if config.words.scripts else config.words
        fewest = max(config.model.min_frequency, MIN_FREQUENCY)
        limits = msgspec.structs.replace(config.model, stop_at_target=False, min_frequency=fewest)
        return msgspec.structs.replace(config, words=words, model=limits, mixture=Mixture())

    @property
    def is_bare_vocabulary(self) -> bool:
        """Tell whether it is from a file that cannot say how to normalize, such as one of ranks."""
        return False

    def new_added_tokens(self, config: Config) -> list[AddedToken]:
        """Number those that the settings have and the base has not. They come before the rest."""
        known = {token.content: token.special for token in self._model.added}
        new: list[AddedToken] = []
        for content in config.special.all_tokens:
            is_special = content in config.special.tokens
            if known.get(content) == is_special:
                continue
            if content in known or self._has_token(content):
                raise UsageError(
                    f"The base already has {content!r} as another kind of token, whose id an "
                    "extension keeps. Leave it out, or spell it otherwise."
                )
            new.append(AddedToken(self.size + len(new), content, special=is_special))
        return new

    def check_added_tokens(self, config: Config) -> None:
        """Refuse an ordinary token if the base would put its prefix space after it."""
        plain = [token.content for token in self.new_added_tokens(config) if not token.special]
        if not (plain and config.words.prefix_space):
            return
        model = self.starting_model(sum_by_word([]), config)
        engine = folder.Definition(self.compose(model, config)).engine
        ids = engine.encode(Ragged.from_texts([f"a{plain[0]}a"]), allow_special=False).ids
        if engine.decode(ids).to_strings()[0].as_py().endswith(" a"):
            raise UsageError(
                f"This base puts a space after every added token, so text with {plain[0]!r} would "
                "not decode to itself. Give it with --add-special-token, or extend the base's "
                "tokenizer.model if it has one."
            )

    def starting_model(self, counts: WordCounts, config: Config) -> Bpe:
        model, added = self._model, self.new_added_tokens(config)
        return dataclasses.replace(
            _with_tokens(model, [token.content.encode() for token in added]),
            added=(*model.added, *added),
            only_added=model.only_added | {token.id for token in added},
        )

    def token_filter(self, model: Bpe, config: Config) -> Callable[[bytes], bool]:
        """Return a test of whether a token may be added."""
        scripts = Scripts(config.words.scripts)
        # These are cut out of a text before it is merged.
        plain = [token.content.encode() for token in model.added if not token.special]
        return lambda token: (
            (not scripts.names or scripts.are_in(token))
            and (self.is_byte_level or b" " not in token[1:])  # Some cut or collapse at spaces.
            and not any(each in token for each in plain)
        )

    def check_grown(self, model: Bpe, config: Config) -> None:
        if len(model.tokens) == self.size:
            where = f" in {' or '.join(config.words.scripts)}" if config.words.scripts else ""
            raise InputError(
                f"There is no token to add: no pair{where} that the base leaves apart occurs "
                f"{max(config.model.min_frequency, 1)} times. Give more such text, or lower "
                "--min-frequency."
            )

    def old_ids(self, model: Bpe) -> dict[int, list[int]]:
        """Return how the base spells each new token."""
        spelled = self._model.encode_words(model.tokens.slice(self.size, len(model.tokens)))
        return dict(enumerate(spelled.to_lists().to_pylist(), self.size))

    @abc.abstractmethod
    def compose(self, model: Bpe, config: Config) -> Files: ...

    @abc.abstractmethod
    def _own_settings(self) -> Config: ...

    def _has_token(self, content: str) -> bool:
        spellings = self._model.tokens.to_binary()
        return content in self._tokenizer.engine.tokens or (
            spellings.index(content.encode()).as_py() >= 0
        )


class _ByteLevel(Base):
    is_byte_level = True

    @functools.cached_property
    def is_bare_vocabulary(self) -> bool:
        is_normalized = self._model.normalizer != Normalizer()
        return not is_normalized and folder.compose_bpe(self._model) == self._tokenizer.files

    def starting_model(self, counts: WordCounts, config: Config) -> Bpe:
        model = super().starting_model(counts, config)
        # No prefix space may follow an ordinary token. But none then follows a special one either,
        # which would change the ids of chats.
        has_plain = any(not token.special for token in model.added[len(self._model.added) :])
        has_chats = folder.from_json(self._tokenizer.files[folder.SETTINGS]).get("chat_template")
        return dataclasses.replace(
            model,
            prefix_once=model.prefix_once or (model.prefix_space and has_plain and not has_chats),
            pre_tokenizer=Scripts(config.words.scripts).keeping_marks(self._model.pre_tokenizer),
            normalizer=Normalizer.of(config.prepare),
        )

    def compose(self, model: Bpe, config: Config) -> Files:
        base = folder.with_roles_named(self._tokenizer)
        files, own = folder.compose_bpe(model, config, base), self._model.pre_tokenizer
        was_qwens = own.patterns == (PATTERNS["qwen"],) and model.pre_tokenizer != own
        if folder.NATIVE in files and (was_qwens or folder.ADAPTER in base):
            return extended_files.with_own_class(files)
        return files

    def _own_settings(self) -> Config:
        model = self._model
        patterns = [_PATTERN_NAMES.get(each, each) for each in model.pre_tokenizer.patterns]
        words = Words(patterns[0] if len(patterns) == 1 else tuple(patterns), model.prefix_space)
        return Config(prepare=Prepare(**dataclasses.asdict(model.normalizer)), words=words)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OverPieces(Bpe):
    """Its symbols are what a SentencePiece-style model gives, and its merges only the new ones."""

    base: CharacterBpe
    rewrites: Sequence[Step]

    def spell(self, pieces: Ragged) -> Ragged:
        return self.base.encode_words(self.normalized(pieces))

    def normalized(self, words: Ragged) -> Ragged:
        return functools.reduce(lambda texts, step: step.apply(texts), self.rewrites, words)


class _SentencePiece(Base):
    """It has no pattern. The one that words are counted with only limits what a new token spans."""

    is_byte_level = False
    _model: _OverPieces

    def __init__(
        self, tokenizer: folder.Definition, engine: SubwordEngine, pieces: CharacterBpe
    ) -> None:
        added = tuple(token for matcher in engine.added_tokens for token in matcher.tokens)
        fallback = pieces.fallback
        rewrites = [step for step in engine.normalizers if isinstance(step, Ours | Precompiled)]
        stand_ins = {*fallback.byte_ids.tolist(), fallback.unknown} - {-1}
        model = _OverPieces(
            PreTokenizer(()),
            tokens=Ragged.from_texts([name.replace(METASPACE, " ") for name in engine.tokens]),
            added=added,
            only_added=frozenset({*stand_ins, *(token.id for token in added)}),
            base=pieces,
            rewrites=[*rewrites, Replace(METASPACE, " ")],
        )
        super().__init__(tokenizer, model)

    def starting_model(self, counts: WordCounts, config: Config) -> Bpe:
        """Bytes are never merged, so the characters that the base lacks come first."""
        model, own = super().starting_model(counts, config), self._model.base
        assert isinstance(model, _OverPieces)
        may_add, known = self.token_filter(model, config), {*model.tokens.to_binary().to_pylist()}
        words = model.normalized(counts.words)
        characters, by_word = words.cut(starts_character(words.values))
        table = dataclasses.replace(counts.for_words(characters, owners(by_word)), languages=None)
        table = sum_by_word([table.take(characters.lengths > 1)])
        table = table.take(table.unweighted >= config.model.min_frequency).commonest_first()
        new = [each for each in table.words.to_binary().to_pylist() if each not in known]
        # The other half is for merges.
        new = [*filter(may_add, new)][: (config.model.vocab_size - len(model.tokens) + 1) // 2]
        unused = [b""] * (len(model.tokens) - len(own.tokens))
        tokens = Ragged.concatenate([own.tokens, Ragged.from_texts(unused + new)])
        model = dataclasses.replace(model, base=dataclasses.replace(own, tokens=tokens))
        return _with_tokens(model, new)

    def compose(self, model: Bpe, config: Config) -> Files:
        return extended_files.compose_pieces(self._tokenizer, model, config)

    def _own_settings(self) -> Config:
        engine = self._tokenizer.engine
        first = engine.tokens[engine.encode_one(b"a", allow_special=False)[0]]
        return Config(words=Words("sentencepiece", prefix_space=first.startswith(METASPACE)))


def base_of(tokenizer: folder.Definition) -> Base:
    engine = tokenizer.engine
    if engine.model and not engine.model.characters:
        return _ByteLevel(tokenizer, engine.model)
    if isinstance(engine, SubwordEngine) and isinstance(engine.subwords, CharacterBpe):
        return _SentencePiece(tokenizer, engine, engine.subwords)
    raise UsageError(
        "Only a byte-level or SentencePiece-style BPE tokenizer that runs on beamtok's own kernels "
        "can be extended. Train a new one instead."
    )


def without_rare_tokens(config: Config) -> Config:
    """A preset's least frequency is for a new tokenizer. The user's own still counts."""
    is_preset = isinstance(config.layers.start, str)
    return with_default(config, min_frequency=MIN_FREQUENCY) if is_preset else config


def _with_tokens(model: Bpe, tokens: list[bytes]) -> Bpe:
    longer = Ragged.concatenate([model.tokens, Ragged.from_texts(tokens)])
    return dataclasses.replace(model, tokens=longer)

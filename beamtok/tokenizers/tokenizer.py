"""The one Tokenizer: an engine, its templates, and the files that define both."""

import functools
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from beamtok import storage
from beamtok.configs.loading import load_config, refuse_keywords
from beamtok.configs.schema import Config, Dna, Model
from beamtok.errors import InputError, UsageError
from beamtok.ragged import Ragged
from beamtok.tokenizers import batches
from beamtok.tokenizers.batches import IdRows, Texts
from beamtok.tokenizers.formats import folder, resolving
from beamtok.tokenizers.formats.hub import in_folder
from beamtok.tokenizers.model_inputs import Encoder, naming_bad_texts
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.models.dna import check_token_mask
from beamtok.tokenizers.models.streaming import DecodeStream
from beamtok.tokenizers.post_processor import Template
from beamtok.tokenizers.sentences import into_rows
from beamtok.tokenizers.trainers.trainer import (
    check_training,
    refuse_mixture,
    train_files,
    training_text,
)
from beamtok.tokenizers.trainers.vocabulary import check_whole_words, starting_model
from beamtok.tokenizers.trainers.word_counts import WordCounter, WordCounts, WordFinder

# Ids at a time: few enough that their text is still in the CPU's cache when Python copies it.
_DECODED_TOGETHER = 1 << 17


class Tokenizer(Encoder):
    """Immutable, picklable, and safe to share between threads. Get one from `load` or `train`.

    A special token's spelling in a text is ordinary text unless `allow_special` is set.
    """

    def __init__(self, files: folder.Files, _model: Bpe | None = None) -> None:
        super().__init__(files, _model)
        self.pad_token_id, self.unk_token_id = self.roles.get("pad"), self.roles.get("unk")
        self.bos_token_id, self.eos_token_id = self.roles.get("bos"), self.roles.get("eos")
        self._head, self._tail = self.single.head, self.single.tail

    def __reduce__(self) -> tuple[type[Tokenizer], tuple[folder.Files]]:
        return Tokenizer, (self.files,)

    def __repr__(self) -> str:
        return f"<Tokenizer of {self.vocab_size:,} tokens on {self.engine.name}>"

    @classmethod
    def load(
        cls,
        source: str | os.PathLike[str],
        *,
        revision: str | None = None,
        pattern: str | None = None,
        special_tokens: Mapping[str, int | None] | None = None,
    ) -> Tokenizer:
        """Load a folder, a file or a Hugging Face name.

        `pattern` is for `.tiktoken` and `vocab.json`, and `special_tokens` for `.tiktoken`.
        """
        if not isinstance(special_tokens, Mapping | None):
            raise UsageError("`special_tokens` must be a dict from spellings to ids, or to None.")
        try:
            found = resolving.resolve(os.fspath(source), revision, pattern, special_tokens or {})
            return cls(folder.compose_bpe(found), found) if isinstance(found, Bpe) else cls(found)
        except UsageError:
            raise
        except (InputError, OSError) as error:
            raise InputError(f"Cannot load the tokenizer {source}: {error}.") from error
        except (msgspec.DecodeError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"Cannot load the tokenizer {source}: it is damaged, or not a tokenizer "
                f"({type(error).__name__}: {error}). Copy or download it again."
            ) from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that `load` and `transformers` read, replacing any tokenizer in it."""
        root = storage.absolute(os.fspath(path))
        for name in sorted(self.files, key=folder.RECORD.__eq__):
            storage.write(storage.join(root, name), self.files[name])
        stale = [storage.join(root, name) for name in folder.ALL_NAMES if name not in self.files]
        stale += [storage.join(root, name) for name in in_folder(root).list_files(folder.TEMPLATES)]
        storage.store_for(root).delete(stale)

    @classmethod
    def train(
        cls,
        texts: Iterable[str],
        config: str | os.PathLike[str] | Config = "bytelevel",
        **settings: Any,
    ) -> Tokenizer:
        """Train on documents, with a preset or TOML file, and settings such as `vocab_size=8000`."""
        config = load_config(config, **settings)
        refuse_mixture(config)
        check_training(config)
        check_whole_words(config, config.layers.given)
        refuse_keywords(config, settings, "`Tokenizer.train`", folder.training_settings(config))
        finder, counter = WordFinder(config), WordCounter()
        for documents in batches.stream(texts):
            finder.count(into_rows(documents, config.prepare)[0], counter)
        return cls(next(train_files(training_text(counter.drain(), config), config)).files)

    @classmethod
    def untrained(cls, config: Config) -> Tokenizer:
        """Return a tokenizer of the special tokens and bytes alone."""
        nothing = WordCounts(Ragged.from_texts([]), np.zeros(0, np.int64))
        bare = msgspec.structs.replace(config, model=Model(vocab_size=config.model.rounded_size))
        return cls(folder.compose_bpe(starting_model(nothing, bare)[0], bare))

    @property
    def preparation(self) -> Config:
        """The settings that `tokenize` starts from. A foreign tokenizer has none."""
        config = self.config or Config()
        if self.engine.dna and not config.dna:
            return msgspec.structs.replace(config, dna=self.engine.dna)
        return config

    def with_dna(
        self, settings: Dna | None = None, *, k: int | None = None, auto_tags: bool | None = None
    ) -> Tokenizer:
        """Add k-mers after this vocabulary, or change the settings of those that it has."""
        start = Config(dna=settings or self.preparation.dna or Dna())
        settings = load_config(start, k=k, auto_tags=auto_tags).dna or Dna()
        config = self.config and msgspec.structs.replace(self.config, dna=settings)
        return Tokenizer(folder.with_dna(self, settings, config))

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides the ids."""
        return xxhash.xxh3_128_hexdigest(
            msgspec.msgpack.encode([self.engine.name, self.files], order="sorted")
        )

    @property
    def vocab_size(self) -> int:
        """One more than the largest id."""
        return self.engine.size

    def __len__(self) -> int:
        return self.vocab_size

    def get_vocab(self) -> dict[str, int]:
        """Map names to ids. Where a k-mer and a token of the base share a name, the k-mer has it."""
        return dict(self._ids_by_name)

    def token_to_id(self, token: str) -> int | None:
        return self._ids_by_name.get(token)

    def id_to_token(self, token_id: int) -> str | None:
        in_use = 0 <= token_id < self.vocab_size and self.engine.tokens[token_id]
        return in_use or None

    @functools.cached_property
    def _ids_by_name(self) -> dict[str, int]:
        return {name: token_id for token_id, name in enumerate(self.engine.tokens) if name}

    def encode(
        self, text: str, *, add_special_tokens: bool = True, allow_special: bool = False
    ) -> list[int]:
        ids = self.engine.encode_one(batches.utf8(text), allow_special)
        return self._head + ids + self._tail if add_special_tokens else ids

    def encode_batch(
        self,
        texts: Texts,
        *,
        add_special_tokens: bool = True,
        allow_special: bool = False,
        threads: int | None = None,
    ) -> pa.Array:
        """Return an Arrow array of lists of int32. All cores are used unless `threads` is given."""
        batches.check_counts(threads=threads)
        ends = (self._head, self._tail) if add_special_tokens else None
        with naming_bad_texts():
            return self._encode(texts, allow_special, threads, ends).ids.to_lists()

    def tokenize(
        self, text: str, *, add_special_tokens: bool = False, allow_special: bool = False
    ) -> list[str]:
        """Return readable pieces. A byte that is only part of a character shows as <0xE0>."""
        ids = self.encode(text, add_special_tokens=add_special_tokens, allow_special=allow_special)
        return list(map(self.engine.piece, ids))

    def words(self, text: str) -> list[str]:
        """Return the normalized text as the words that merges never cross."""
        if not self.engine.model:
            raise UsageError("Only a BPE tokenizer without k-mers can show its words.")
        words, _ = self.engine.model.words(Ragged.from_texts([batches.utf8(text)]))
        return batches.as_strings(words)

    def decode(
        self,
        ids: int | Sequence[int],
        *,
        skip_special_tokens: bool | None = None,
        token_mask: Sequence[int] | None = None,
    ) -> str:
        """By default, leave out the template's tokens and padding, and keep other special tokens."""
        rows: list[Any] = [[ids] if isinstance(ids, Integral) else ids]
        masks = None if token_mask is None else [token_mask]
        (text,) = self.decode_batch(rows, skip_special_tokens=skip_special_tokens, token_mask=masks)
        return text

    def decode_batch(
        self,
        ids: IdRows,
        *,
        skip_special_tokens: bool | None = None,
        token_mask: IdRows | None = None,
    ) -> list[str]:
        rows = batches.as_ids(ids, self.vocab_size)
        masks = None if token_mask is None else batches.as_masks(token_mask, rows)
        if masks is not None:
            check_token_mask(self.engine, rows, masks)
        if skipped := self._skipped_ids(skip_special_tokens):
            kept = ~np.isin(rows.values, skipped, kind="table")
            rows, masks = rows.where(kept), None if masks is None else masks.where(kept)
        decode = functools.partial(self.engine.decode_dna, oov_as_bases=bool(skip_special_tokens))
        mask_batches = itertools.repeat(None) if masks is None else masks.batches(_DECODED_TOGETHER)
        decoded = map(decode, rows.batches(_DECODED_TOGETHER), mask_batches, strict=False)
        return [text for part in decoded for text in batches.as_strings(part)]

    def decode_stream(self, *, skip_special_tokens: bool | None = None) -> DecodeStream:
        """Return a decoder that takes one id at a time. Its pieces add up to what `decode` gives."""
        skipped = self._skipped_ids(skip_special_tokens)
        return DecodeStream(self.engine, skipped, oov_as_bases=bool(skip_special_tokens))

    def template(
        self, *, pair: bool = False, bos: bool | None = None, eos: bool | None = None
    ) -> Template:
        """Return the tokenizer's own template, with start and end tokens added or removed."""
        template = self.pair if pair else self.single
        head, tail = self._end("bos", bos, template.head), self._end("eos", eos, template.tail)
        return template.with_ends(head, tail)

    def _end(self, role: str, wanted: bool | None, own: list[int]) -> list[int]:
        if wanted is False:
            return []
        if own or wanted is None:
            return own
        if role not in self.roles:
            name = "a start" if role == "bos" else "an end"
            raise UsageError(f"This tokenizer does not have {name} token. Use --no-{role}.")
        return [self.roles[role]]

    def _skipped_ids(self, skip_special_tokens: bool | None) -> list[int]:
        if skip_special_tokens is not None:  # <oov> stands for bases, so it is never skipped.
            return [*self.engine.special_ids - {self.engine.oov_id}] if skip_special_tokens else []
        padding = [] if self.pad_token_id is None else [self.pad_token_id]
        return self.single.tokens + self.pair.tokens + padding

"""The small interface behind which every kind of model runs."""

import abc
import dataclasses
from collections import Counter
from collections.abc import Iterable

import numpy as np

from beamtok.configs.schema import Dna
from beamtok.ragged import Ragged, RaggedBuilder
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.normalizer import Normalizer

TEXT_MASK, PADDING_MASK = -1, -2  # In `token_mask`, where DNA has its count of real bases.


@dataclasses.dataclass(frozen=True)
class Encoded:
    ids: Ragged
    token_mask: Ragged | None = None
    losses: Counter[str] = dataclasses.field(default_factory=Counter)  # Text that ids do not hold.

    def columns_with(self, token_mask: bool) -> dict[str, Ragged]:
        """Return `input_ids` and, if it is wanted, `token_mask`."""
        if not token_mask:
            return {"input_ids": self.ids}
        mask = self.token_mask
        if mask is None:
            mask = Ragged(np.full(len(self.ids.values), TEXT_MASK, np.int8), self.ids.offsets)
        return {"input_ids": self.ids, "token_mask": mask}

    @classmethod
    def concatenate(cls, parts: Iterable[Encoded], text_bytes: int) -> Encoded:
        """Join the encodings of `text_bytes` of text, each as soon as it is there."""
        ids, masks, losses = RaggedBuilder(text_bytes), RaggedBuilder(text_bytes), Counter[str]()
        has_masks = False
        for part in parts:
            ids.add(part.ids)
            losses += part.losses
            if part.token_mask is not None:
                masks.add(part.token_mask)
                has_masks = True
        return cls(ids.build(), masks.build() if has_masks else None, losses)


class Engine(abc.ABC):
    """Turns text into ids and back, without start and end tokens. Safe to share between threads."""

    name: str
    special_ids: frozenset[int]
    normalizer = Normalizer()  # What the engine is known to do to its input by itself.
    has_own_normalizer = False  # Whether its library also normalizes, in ways that we cannot see.
    model: Bpe | None = None  # Set if our kernels run all of it, which exports and extensions need.
    dna: Dna | None = None  # Set if it has k-mers, and so gives a `token_mask`.
    oov_id: int | None = None  # The id of a k-mer with an unknown base.

    @property
    def text_engine(self) -> Engine:
        """The engine for all that is not DNA."""
        return self

    @property
    @abc.abstractmethod
    def tokens(self) -> list[str]:
        """The name of each id, and "" for an id that is not in use."""

    @abc.abstractmethod
    def encode(self, texts: Ragged, allow_special: bool) -> Encoded:
        """Encode on one core."""

    def encode_on_any_cores(self, texts: Ragged, allow_special: bool) -> Encoded:
        """Like `encode`, but a library may spread the work over threads of its own."""
        return self.encode(texts, allow_special)

    @abc.abstractmethod
    def decode(self, ids: Ragged) -> Ragged:
        """Return the bytes of each row, which need not be valid UTF-8."""

    def decode_dna(
        self, ids: Ragged, token_mask: Ragged | None, oov_as_bases: bool = False
    ) -> Ragged:
        """Like `decode`, but a mask leaves out the bases that pad a region's last k-mer."""
        return self.decode(ids)

    @property
    def size(self) -> int:
        return len(self.tokens)

    def encode_one(self, text: bytes, allow_special: bool) -> list[int]:
        ids: list[int] = self.encode(Ragged.from_texts([text]), allow_special).ids.values.tolist()
        return ids

    def can_cut(self, texts: Ragged, allow_special: bool) -> bool:
        """Tell whether a span of a document, the first text, may be encoded as the other two."""
        ids = self.encode(texts, allow_special).ids
        return np.array_equal(ids.values[: ids.offsets[1]], ids.values[ids.offsets[1] :])

    def piece(self, token_id: int) -> str:
        """Spell a token for people to read."""
        return self.tokens[token_id]

    def count_control_ids(self, ids: Ragged, unknown: int | None, allowed: bool) -> Counter[str]:
        """Count the unknown tokens and, unless they are allowed, the other special ids."""
        counts = np.bincount(ids.values, minlength=self.size)
        controls = [] if allowed else list(self.special_ids - {unknown})
        return +Counter(
            unknown_tokens=0 if unknown is None else int(counts[unknown]),
            control_tokens=int(counts[controls].sum()),
        )

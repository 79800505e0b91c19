"""What two vocabularies share and do not share, by the text that their tokens stand for."""

import itertools
from collections import Counter
from collections.abc import Mapping

import numpy as np

from beamtok.arrays import Int64s
from beamtok.report.figures import Overlap, Token, Unshared
from beamtok.report.vocabulary import Vocabulary
from beamtok.tokenizers.models import byte_names

_SHOWN = 24


class _Texts:
    """A vocabulary's distinct texts. Mistral's `A` and `<0x41>`, for example, are one."""

    def __init__(self, vocabulary: Vocabulary, occurrences: Int64s) -> None:
        ids = np.flatnonzero(vocabulary.is_ordinary & (vocabulary.texts.lengths > 0))
        ids = ids[np.argsort(-occurrences[ids], kind="stable")]
        texts = vocabulary.texts.take(ids).to_binary().to_pylist()
        self.vocabulary, self.total = vocabulary, max(1, int(occurrences.sum()))
        self.ids: dict[bytes, int] = {}  # Commonest first.
        self.counts: Counter[bytes] = Counter()
        for text, token_id, count in zip(
            texts, ids.tolist(), occurrences[ids].tolist(), strict=True
        ):
            self.ids.setdefault(text, token_id)
            self.counts[text] += count
        self.stripped = {text.strip(b" ") for text in texts} - {b""}

    def without(self, other: _Texts) -> Unshared:
        only = [text for text in self.ids if text not in other.ids]
        return Unshared(
            size=len(only),
            respaced=sum(text.strip(b" ") in other.stripped for text in only),
            share_of_text=sum(map(self.counts.__getitem__, only)) / self.total,
            by_script=self.vocabulary.by_script(
                np.array([self.ids[text] for text in only], np.int32)
            ),
            commonest=[
                Token(self.ids[text], byte_names.readable(text, {}), self.counts[text])
                for text in only[:_SHOWN]
            ],
        )


def overlaps(
    vocabularies: Mapping[str, Vocabulary], occurrences: Mapping[str, Int64s]
) -> list[Overlap]:
    if len(vocabularies) < 2:
        return []
    texts = {name: _Texts(each, occurrences[name]) for name, each in vocabularies.items()}
    found = []
    for one, other in itertools.combinations(texts, 2):
        only = texts[one].without(texts[other]), texts[other].without(texts[one])
        found.append(Overlap((one, other), len(texts[one].ids) - only[0].size, only))
    return found

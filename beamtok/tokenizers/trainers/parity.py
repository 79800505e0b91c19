"""Parity-aware BPE: each merge is the commonest pair of the language that is worst off."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from beamtok.tokenizers.trainers.learner import Learner, Pair
from beamtok.tokenizers.trainers.word_counts import WordCounts


@dataclasses.dataclass(frozen=True)
class Parity:
    """What to even out: one of these two, with an item for each language in the counts."""

    parallel: Sequence[WordCounts] = ()
    ratios: Sequence[float] = ()

    @property
    def languages(self) -> int:
        return len(self.parallel or self.ratios)


class ParityLearner:
    """Has a learner for each language's words, and one that follows along in its parallel text.

    Without parallel text, the worst off has the fewest bytes per token for its ratio.
    """

    ran_out = False

    def __init__(
        self,
        texts: Sequence[tuple[Learner, Sequence[int]]],
        text_bytes: Sequence[int],
        ratios: Sequence[float],
    ) -> None:
        """`texts` are learners with their starting symbols: the languages', then the parallel."""
        self._learners, self._languages = [learner for learner, _ in texts], len(text_bytes)
        self._text_bytes, self._ratios = text_bytes, ratios
        self.tokens = sum(learner.tokens for learner in self._learners[: self._languages])
        # Most tokens are in few languages, so the others need not look for their pairs.
        self._holders: dict[int, set[int]] = {}
        for number, (_, symbols) in enumerate(texts):
            for symbol in symbols:
                self._holders.setdefault(symbol, set()).add(number)
        self._needs = np.array(list(map(self._need, range(self._languages))))
        self._best = (0, 0)

    def pop_best(self) -> Pair | None:
        """A language that has no pair left gets no more turns."""
        while self._needs[language := int(self._needs.argmax())] > -np.inf:
            if pair := self._learners[language].pop_best():
                self._best = pair
                return pair
            self._needs[language] = -np.inf
        return None

    def merge(self, token: int) -> None:
        pair, holders = self._best, set()
        for number in self._holders[pair[0]] & self._holders[pair[1]]:
            if (learner := self._learners[number]).take(pair):
                before = learner.tokens
                learner.merge(token)
                if learner.tokens < before:
                    holders.add(number)
                if number < self._languages:
                    self.tokens -= before - learner.tokens
        self._holders[token] = holders
        for language in {number % self._languages for number in holders}:
            if self._needs.item(language) > -np.inf:
                self._needs[language] = self._need(language)

    def _need(self, language: int) -> float:
        if not self._ratios:
            return float(self._learners[self._languages + language].tokens)
        tokens = float(max(self._learners[language].tokens, 1))
        return -self._text_bytes[language] / tokens / self._ratios[language]

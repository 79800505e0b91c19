"""A few short texts, in as many scripts as the sample has, cut into their tokens."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from beamtok.ragged import Ragged
from beamtok.report.figures import Chip, Passage
from beamtok.report.sampling import Sample
from beamtok.report.token_counts import is_text
from beamtok.tokenizers.models.engine import Engine

_MOST, _FEWEST = 8, 2
_GROUPS, _OTHER_ROWS = 200, 48  # How many are looked at.
_SHORTEST, _LONGEST = 100, 220  # In bytes.


def passages(sample: Sample, engines: Sequence[Engine]) -> list[Passage]:
    return [
        Passage(group, text, [list(_chips(engine, text)) for engine in engines])
        for group, text in _varied(list(dict.fromkeys(_candidates(sample))))
    ]


def _candidates(sample: Sample) -> Iterator[tuple[str, str]]:
    """Yield a row from the middle of each group, largest first, and then rows from all over."""
    lengths, groups = sample.texts.lengths, sample.groups.indices.to_numpy()
    long_enough = np.flatnonzero(lengths >= min(_SHORTEST, int(lengths.max(initial=0))))
    largest = np.argsort(-np.bincount(groups, lengths * sample.weights), kind="stable")[:_GROUPS]
    by_group = (long_enough[groups[long_enough] == group] for group in largest)
    middles = [rows[len(rows) // 2] for rows in by_group if len(rows)]
    for row in [*middles, *long_enough[:: len(long_enough) // _OTHER_ROWS + 1]]:
        start = sample.texts.offsets[row]
        opening = sample.texts.values[start : start + min(lengths[row], _LONGEST)]
        text = opening.tobytes().decode(errors="ignore")
        if lengths[row] > _LONGEST and " " in text[len(text) // 2 :]:
            text = text.rpartition(" ")[0]
        yield sample.groups[row].as_py(), text


def _varied(candidates: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Prefer a script not yet shown, and then a group not yet shown."""
    by_script = {_script(text): (group, text) for group, text in reversed(candidates)}
    chosen = [candidate for candidate in candidates if candidate in by_script.values()]
    for group, text in candidates:
        if group not in dict(chosen):
            chosen.append((group, text))
    return list(dict.fromkeys([*chosen, *candidates[:_FEWEST]]))[:_MOST]


def _script(text: str) -> str:
    letters = filter(str.isalpha, text[::4])
    scripts = Counter(unicodedata.name(letter, "").partition(" ")[0] for letter in letters)
    return max(scripts, key=scripts.__getitem__, default="")


def _chips(engine: Engine, text: str) -> Iterator[Chip]:
    run: list[int] = []
    ids = engine.encode(Ragged.from_texts([text]), allow_special=False).ids
    for token_id in ids.values.tolist():
        run.append(token_id)
        if len(run) == 1 and "<0x" not in (piece := engine.piece(token_id)):
            yield Chip(piece, run)
        elif (joined := _joined(engine, run)) is not None:
            yield Chip(joined, run)
        else:
            continue
        run = []
    yield from (Chip(engine.piece(token_id), [token_id]) for token_id in run)


def _joined(engine: Engine, ids: list[int]) -> str | None:
    """Return the text of some tokens, unless they end inside a character."""
    if engine.model:  # Decoding would drop a leading space.
        spelling = engine.model.tokens.take(np.array(ids)).values.tobytes()
        return spelling.decode() if is_text(spelling) else None
    text = engine.decode(Ragged.from_lists([ids])).values.tobytes().decode(errors="replace")
    return None if text.endswith("\ufffd") else text

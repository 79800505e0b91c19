"""Conversations as ids, with a mask over the assistant's tokens.

No token spans a special token, so each stretch between two of them is encoded by itself. Where a
turn starts or ends inside a stretch, the text up to there is encoded too, to count its tokens.
"""

import dataclasses

import numpy as np

from beamtok.arrays import Int32s
from beamtok.errors import BadRows, UsageError
from beamtok.rows.chat_template import ChatTemplate, Stretch
from beamtok.tokenizers.engine import TEXT_MASK, Encoded
from beamtok.tokenizers.formats.folder import role_tokens
from beamtok.tokenizers.literals import ROW_END, Stretches
from beamtok.tokenizers.ragged import Ragged, interleaved, offsets_of, owners
from beamtok.tokenizers.tokenizer import Tokenizer


class ChatEncoder:
    def __init__(self, tokenizer: Tokenizer, allow_special: bool) -> None:
        if not tokenizer.chat_template:
            raise UsageError(
                "This tokenizer has no chat template. Use an instruction model's, or one trained "
                "with --config cased."
            )
        self._engine, names = tokenizer.engine, tokenizer.engine.tokens
        self._ids = {names[token_id]: token_id for token_id in sorted(self._engine.special_ids)}
        variables = role_tokens(tokenizer.roles, self._engine)
        self._template = ChatTemplate(tokenizer.chat_template, self._ids, variables, allow_special)
        # SentencePiece, for one, never reads a special token from its spelling.
        self._readable = {
            name: name
            for name, token_id in self._ids.items()
            if self._engine.encode_one(name.encode(), allow_special=True) == [token_id]
        }

    def encode(self, conversations: Ragged) -> tuple[Encoded, Ragged]:
        """Given messages as JSON, return their ids and their loss mask."""
        stretches, rows = self._render(conversations)
        with BadRows.among(owners(rows)):
            encoded = self._encode_stretches(stretches)
        followers = [self._ids.get(stretch.after, ROW_END) for stretch in stretches]
        layout = Stretches(encoded.ids, np.array(followers, np.int32), rows)
        ids = layout.weave(encoded.ids)
        token_mask = encoded.columns_with(token_mask=True)["token_mask"]
        loss_mask = Ragged(self._loss_mask(stretches, encoded.ids), ids.offsets)
        return Encoded(ids, layout.weave(token_mask, TEXT_MASK), encoded.losses), loss_mask

    def _render(self, conversations: Ragged) -> tuple[list[Stretch], Int32s]:
        """Return all stretches, and offsets that say which belong to each conversation."""
        rendered, faults = [], {}
        for row, messages in enumerate(conversations.to_strings().to_pylist()):
            try:
                rendered.append(self._template.render(messages))
            except Exception as error:  # A template can raise anything.
                faults[row] = f"the chat template failed: {error}"
        if faults:
            raise BadRows(faults)
        stretches = [stretch for each in rendered for stretch in each]
        return stretches, offsets_of(np.array([len(each) for each in rendered]))

    def _encode_stretches(self, stretches: list[Stretch]) -> Encoded:
        """Return the ids of each stretch's own text.

        A special token can change the text beside it, by taking up its whitespace or by sparing it
        the prefix space. So a stretch is encoded between its two, unless it spells one itself.
        """
        typed = [bool(self._template.special_token.search(each.text)) for each in stretches]
        texts, margins = [], []
        for stretch, has_spelling in zip(stretches, typed, strict=True):
            readable = {} if has_spelling else self._readable
            before, after = readable.get(stretch.before, ""), readable.get(stretch.after, "")
            texts.append(before + stretch.text + after)
            margins.append((bool(before), bool(after)))
        whole = self._encode_texts(Ragged.from_texts(texts), as_text=np.array(typed))
        heads, tails = np.array(margins).T
        starts, ends = whole.ids.offsets[:-1] + heads, whole.ids.offsets[1:] - tails
        assert whole.token_mask is not None
        return Encoded(
            whole.ids.spans(starts, ends), whole.token_mask.spans(starts, ends), whole.losses
        )

    def _encode_texts(self, texts: Ragged, as_text: np.ndarray) -> Encoded:
        """Read special tokens' spellings as those tokens, except in the rows flagged `as_text`."""
        parts = []
        for chosen, allow_special in ((as_text, False), (~as_text, True)):
            with BadRows.among(np.flatnonzero(chosen)):
                parts.append(self._engine.encode(texts.take(chosen), allow_special))
        masks = (part.columns_with(token_mask=True)["token_mask"] for part in parts)
        return Encoded(
            interleaved(as_text, *(part.ids for part in parts)),
            interleaved(as_text, *masks),
            parts[0].losses + parts[1].losses,
        )

    def _loss_mask(self, stretches: list[Stretch], ids: Ragged) -> np.ndarray:
        """Flag the assistant's tokens among those of all stretches and the tokens after them."""
        tokens_before = self._count_tokens_before_cuts(stretches, ids)
        starts = offsets_of(ids.lengths + [bool(stretch.after) for stretch in stretches])
        mask = np.zeros(starts[-1], np.int8)
        for number, stretch in enumerate(stretches):
            if not stretch.turns:
                continue
            flags = mask[starts[number] : starts[number + 1]]
            for start, end in stretch.turns:
                flags[tokens_before[number, start] : tokens_before[number, end]] = 1
            if stretch.after and stretch.turn_takes_after:
                flags[-1] = 1
        return mask

    def _count_tokens_before_cuts(
        self, stretches: list[Stretch], ids: Ragged
    ) -> dict[tuple[int, int], int]:
        """Map a stretch's number and each end of its turns to a count of tokens.

        A token that straddles the cut counts as after it.
        """
        counts, openings, lengths = {}, {}, ids.lengths
        for number, stretch in enumerate(stretches):
            for cut in (cut for turn in stretch.turns for cut in turn):
                if cut == len(stretch.text):
                    counts[number, cut] = lengths[number]
                else:
                    opening = dataclasses.replace(stretch, text=stretch.text[:cut], after="")
                    openings[number, cut] = opening
        if openings:
            opening_ids = self._encode_stretches(list(openings.values())).ids
            for row, (number, cut) in enumerate(openings):
                counts[number, cut] = _shared_length(_row(opening_ids, row), _row(ids, number))
        return counts


def _row(rows: Ragged, number: int) -> np.ndarray:
    return rows.values[rows.offsets[number] : rows.offsets[number + 1]]


def _shared_length(one: np.ndarray, other: np.ndarray) -> int:
    length = min(len(one), len(other))
    differences = np.flatnonzero(one[:length] != other[:length])
    return int(differences[0]) if len(differences) else length

"""Turning chats into rows: ids and a loss mask, or a preference's three columns of ids."""

import functools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from beamtok.arrays import Flags, Int32s
from beamtok.configs.schema import Chats, Config
from beamtok.errors import BadRows, UsageError, suggestion
from beamtok.ragged import Ragged, interleaved, offsets_of, owners
from beamtok.rows.chat.processes import RenderingPool
from beamtok.rows.chat.rendering import NOTHING, WHOLE_SEGMENT, Renderer, RenderOptions, Sequences
from beamtok.rows.finishing import PREFERENCE_COLUMNS, count_ids
from beamtok.rows.table import Rows
from beamtok.threads import map_batches
from beamtok.tokenizers.added_tokens import ROW_END, Segments
from beamtok.tokenizers.formats.folder import SETTINGS, from_json, role_tokens
from beamtok.tokenizers.formats.hf_settings import chat_templates, named_tokens, token_name
from beamtok.tokenizers.models.engine import TEXT_MASK, Encoded
from beamtok.tokenizers.post_processor import Columns, Template
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.truncation import cut_to

_WORTH_A_PROCESS = 128 << 10  # Bytes of chats.
_MOST_STRADDLED = 8  # Tokens near an edge whose boundaries the text after it can move.


class _Encoded(NamedTuple):
    columns: Columns  # Has no rows for the faults.
    faults: dict[int, str]
    chats: int
    losses: Counter[str]


class ChatEncoder:
    def __init__(
        self, tokenizer: Tokenizer, config: Config, threads: int = 1, in_processes: bool = False
    ) -> None:
        self._engine, self._output, self._threads = tokenizer.engine, config.output, threads
        self._is_preference = bool(config.input.preference)
        options = _render_options(tokenizer, config)
        self._renderer = Renderer(options)
        self._pool = RenderingPool(options) if in_processes else None
        self.post_processor = _post_processor(
            tokenizer, config, has_template=bool(options.templates)
        )
        self._count_within = functools.lru_cache(4096)(self._count_within_uncached)
        _check_template_settings(config.chats, self._renderer)

    def encode(self, rows: Rows, totals: Counter[str]) -> Rows:
        """Raise BadRows if some chats cannot be rendered, or are too long and may not be shortened."""
        faults: dict[int, str] = {}
        parts, first = [], 0
        for part in map_batches(self._encode_batch, rows.columns["text"], self._threads):
            faults |= {first + row: why for row, why in part.faults.items()}
            first += part.chats
            parts += [part.columns] * bool(part.columns)
            totals += part.losses
        if not parts:
            raise BadRows(faults)
        columns = {name: Ragged.concatenate([part[name] for part in parts]) for name in parts[0]}
        lengths = _lengths(columns)
        most = self._output.max_length or int(lengths.max())
        too_long = lengths > most
        if self._output.overflow != "drop":
            faults |= self._too_long(columns, np.delete(np.arange(len(rows)), [*faults]), most)
        if faults:
            raise BadRows(faults)
        rows = rows.with_columns(columns)
        if not too_long.any():
            return rows
        if self._output.overflow == "drop":
            totals.update(dropped=int(too_long.sum()))
            kept, note = rows.take(np.flatnonzero(~too_long)), "dropped_tokens"
        else:
            totals.update(truncated_chats=int(too_long.sum()))
            kept, note = rows.with_columns(_truncated(columns, most)), "truncated_tokens"
        totals[note] += count_ids(columns) - count_ids(kept.columns)
        return kept

    def _too_long(self, columns: Columns, numbers: np.ndarray, most: int) -> dict[int, str]:
        if self._output.overflow != "truncate":
            lengths = _lengths(columns)
            problem = (
                "the chat has {:,} tokens; raise --max-length, or give --overflow truncate or drop"
            )
        elif self._is_preference:
            lengths = columns["prompt_ids"].lengths + 1
            problem = "the prompt and one more token make {:,}; raise --max-length, or give --overflow drop"
        else:
            return {}
        return {
            int(numbers[row]): problem.format(lengths[row])
            for row in np.flatnonzero(lengths > most)
        }

    def _encode_batch(self, chats: Ragged) -> _Encoded:
        pool = self._pool if len(chats.values) >= _WORTH_A_PROCESS else None
        sequences = (pool or self._renderer).render(chats.to_binary().to_pylist())
        if not sequences.segments:
            return _Encoded({}, sequences.faults, len(chats), Counter())
        rows = offsets_of(np.asarray(sequences.segments))
        numbers = np.delete(np.arange(len(chats)), [*sequences.faults])
        with BadRows.among(numbers.repeat(3 if self._is_preference else 1)[owners(rows)]):
            segments = self._encode_texts(sequences.texts, sequences.margins, sequences.as_text)
        followers = np.asarray(sequences.followers, np.int32)
        layout = Segments(segments.ids, np.where(followers < 0, ROW_END, followers), rows)
        ids = layout.rejoin(segments.ids)
        if self._is_preference:
            columns = self._preferences(ids)
        else:
            columns = {"input_ids": ids}
            if segments.token_mask is not None:
                columns["token_mask"] = layout.rejoin(segments.token_mask, TEXT_MASK)
            columns["loss_mask"] = Ragged(self._loss_mask(sequences, segments.ids), ids.offsets)
            columns = self._post_process(columns, np.asarray(sequences.ends_learned, bool))
        return _Encoded(columns, sequences.faults, len(chats), segments.losses + sequences.losses)

    def _encode_texts(self, strings: list[str], margins: Any, as_text: Any) -> Encoded:
        """Encode texts without their margins. Special tokens are read, except in those flagged."""
        texts, as_text, parts = Ragged.from_texts(strings), np.asarray(as_text, bool), []
        for chosen, allow_special in ((as_text, False), (~as_text, True)):
            with BadRows.among(np.flatnonzero(chosen)):
                parts.append(self._engine.encode(texts.take(chosen), allow_special))
        columns = [part.columns_with(token_mask=bool(self._engine.dna)) for part in parts]
        whole = [interleaved(as_text, *(each[name] for each in columns)) for name in columns[0]]
        heads, tails = np.asarray(margins, np.int32).reshape(-1, 2).T
        starts, ends = whole[0].offsets[:-1] + heads, whole[0].offsets[1:] - tails
        ids, *mask = (each.spans(starts, ends) for each in whole)
        return Encoded(ids, next(iter(mask), None), parts[0].losses + parts[1].losses)

    def _loss_mask(self, sequences: Sequences, ids: Ragged) -> np.ndarray:
        """Flag each token that overlaps a learned span, among all segments and their followers."""
        segments, openings = np.asarray(sequences.edges, np.int64).reshape(-1, 2).T
        before = np.where(openings == WHOLE_SEGMENT, ids.lengths[segments], 0)
        if len(inside := np.flatnonzero(openings >= 0)):
            texts, heads, as_text = zip(*sequences.openings, strict=True)
            margins = [(head, False) for head in heads]
            opening_ids = self._encode_texts(list(texts), margins, as_text).ids.take(
                openings[inside]
            )
            before[inside] = self._count_before(opening_ids, ids, segments[inside], inside % 2 == 1)
        starts = offsets_of(ids.lengths + (np.asarray(sequences.followers) != NOTHING))
        edges, steps = starts[segments] + before, np.zeros(starts[-1] + 1, np.int8)
        np.add.at(steps, edges[::2], 1)
        np.add.at(steps, edges[1::2], -1)
        return (steps[:-1].cumsum(dtype=np.int8) > 0).view(np.int8)

    def _count_before(
        self, openings: Ragged, ids: Ragged, segments: np.ndarray, are_ends: Flags
    ) -> Int32s:
        """Count each segment's tokens before an edge, given the ids of its text up to there."""
        starts = ids.offsets[segments]
        enough = np.minimum(ids.lengths[segments], openings.lengths + _MOST_STRADDLED)
        wholes = ids.spans(starts, starts + enough)
        counts = _shared_lengths(openings, wholes)
        for row in np.flatnonzero(counts < openings.lengths).tolist():
            context = min(1, int(counts[row]))  # A decoder may treat a first token differently.
            opening, whole = (
                _row_from(each, row, counts[row] - context) for each in (openings, wholes)
            )
            whole = whole[: len(opening) + _MOST_STRADDLED // 2]
            within, straddles = self._count_within(opening, whole)
            counts[row] += max(0, within - context) + (straddles and are_ends[row])
        return counts

    def _count_within_uncached(
        self, opening: tuple[int, ...], whole: tuple[int, ...]
    ) -> tuple[int, bool]:
        """Count the tokens within the opening's text, and tell if the next straddles its end."""
        starts = [whole[:count] for count in range(len(whole) + 1)]
        texts = self._engine.decode(Ragged.from_lists([opening, *starts]))
        text, *decoded = texts.to_binary().to_pylist()
        within = max(count for count, start in enumerate(decoded) if text.startswith(start))
        return within, decoded[within] != text and within < len(whole)

    def _post_process(self, columns: Columns, ends_learned: Flags) -> Columns:
        opens, closes = self._lacks_start_and_end(columns["input_ids"])
        columns = self.post_processor.fill([columns], self._output.masks, opens, closes)
        mask = columns["loss_mask"]
        for back in range(1, len(self.post_processor.tail) + 1):
            mask.values[mask.offsets[1:][closes & ends_learned] - back] = 1
        return columns

    def _lacks_start_and_end(self, ids: Ragged) -> tuple[Flags, Flags]:
        """Flag the rows that do not have the start token yet, and those without the end token."""
        opens = ~ids.holds(ids.offsets[:-1], self.post_processor.head[:1])
        if not self.post_processor.tail:
            return opens, np.ones(len(ids), bool)
        # A template may follow its end token with a line break.
        specials = ids.where(np.isin(ids.values, [*self._engine.special_ids]))
        return opens, ~specials.holds(specials.offsets[1:] - 1, self.post_processor.tail[-1:])

    def _preferences(self, ids: Ragged) -> Columns:
        """As in TRL, the prompt ends where the ids of either answer's chat differ from its own."""
        opens, closes = self._lacks_start_and_end(ids)
        closes[::3] = False
        ids = self.post_processor.fill([{"input_ids": ids}], (), opens, closes)["input_ids"]
        prompts, *chats = (ids.take(np.arange(first, len(ids), 3)) for first in range(3))
        shared = np.minimum(*(_shared_lengths(prompts, each) for each in chats))
        answers = (each.spans(each.offsets[:-1] + shared, each.offsets[1:]) for each in chats)
        return dict(zip(PREFERENCE_COLUMNS, (prompts.starts(shared), *answers), strict=True))


def _render_options(tokenizer: Tokenizer, config: Config) -> RenderOptions:
    engine, settings = tokenizer.engine, from_json(tokenizer.files[SETTINGS])
    by_name = chat_templates(settings.get("chat_template") or None)
    if by_name and "default" not in by_name:
        raise UsageError(
            "None of this tokenizer's chat templates is the default. Give --chat-template."
        )
    tokens = {name: token_name(token) for name, token in named_tokens(settings).items()}
    ids = {engine.tokens[token_id]: token_id for token_id in sorted(engine.special_ids)}
    # SentencePiece never reads a special token from its spelling, and early Llama files only after a space.
    spelled = Ragged.from_texts([f"a{name}" for name in ids])
    read_back = engine.encode(spelled, allow_special=True).ids.to_lists()
    return RenderOptions(
        templates={name: by_name[name] for name in ("default", "tool_use") if name in by_name},
        variables=role_tokens(tokenizer.roles, engine) | tokens | config.chats.template_vars,
        date=config.chats.date,
        only_last=config.chats.train_on == "last",
        preference=bool(config.input.preference),
        special_ids=ids,
        readable=frozenset(
            name
            for name, read in zip(ids, read_back.to_pylist(), strict=True)
            if read[-1:] == [ids[name]]
        ),
        allow_special=config.output.allow_special,
    )


def _post_processor(tokenizer: Tokenizer, config: Config, has_template: bool) -> Template:
    """A chat template writes its own start and end tokens. Without one, add the end token."""
    bos, eos = config.output.bos, config.output.eos
    if eos is None:
        eos = bool(config.output.pack) or (not has_template and tokenizer.eos_token_id is not None)
    return tokenizer.template(bos=bool(bos) if has_template else bos, eos=eos)


def _check_template_settings(settings: Chats, renderer: Renderer) -> None:
    read = {name for template in renderer.templates.values() for name in template.names}
    if unread := min(settings.template_vars.keys() - read, default=None):
        advice = suggestion(unread, read, otherwise="Leave it out.")
        raise UsageError(f"The chat template has no variable {unread}. {advice}")
    if settings.date != Chats().date and "strftime_now" not in read:
        raise UsageError("The chat template does not ask for the date. Leave out --chat-date.")


def _lengths(columns: Columns) -> Int32s:
    """Of a preference, that of its prompt with its longer answer."""
    if "input_ids" in columns:
        return columns["input_ids"].lengths
    prompts, chosen, rejected = (columns[name].lengths for name in PREFERENCE_COLUMNS)
    return prompts + np.maximum(chosen, rejected)


def _truncated(columns: Columns, most: int) -> Columns:
    if "input_ids" in columns:
        return cut_to(columns, most)
    room = most - columns["prompt_ids"].lengths
    return columns | {name: columns[name].starts(room) for name in PREFERENCE_COLUMNS[1:]}


def _row_from(ids: Ragged, row: int, start: int) -> tuple[int, ...]:
    return tuple(ids.values[ids.offsets[row] + start : ids.offsets[row + 1]].tolist())


def _shared_lengths(one: Ragged, other: Ragged) -> Int32s:
    """Count the ids with which each row of both begins alike."""
    lengths = np.minimum(one.lengths, other.lengths)
    one, other = one.starts(lengths), other.starts(lengths)
    unlike = np.flatnonzero(one.values != other.values)
    rows = np.searchsorted(one.offsets, unlike, "right") - 1
    np.minimum.at(lengths, rows, unlike - one.offsets[rows])
    return lengths

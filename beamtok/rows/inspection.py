"""One text's or one chat's tokens, for `beamtok encode` to show."""

import functools
import itertools
import json
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from beamtok.configs.schema import Config
from beamtok.errors import BadRows, InputError
from beamtok.ragged import Ragged
from beamtok.readers.documents import BadRecord
from beamtok.readers.formats.chat_records import read_chat
from beamtok.readers.records import look_up, with_preference
from beamtok.rows.encoding import RowEncoder
from beamtok.rows.finishing import PREFERENCE_COLUMNS
from beamtok.rows.table import Rows
from beamtok.tokenizers.batches import as_strings, utf8
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.tokenizer import Tokenizer


def inspect_text(tokenizer: Tokenizer, config: Config, text: str) -> dict[str, Any]:
    engine, output = tokenizer.engine, config.output
    normalizer = Normalizer.of(config.prepare)
    texts = normalizer.apply(Ragged.from_texts([utf8(text)]))
    encoded = engine.encode(texts, output.allow_special).columns_with(token_mask=bool(config.dna))
    columns = tokenizer.template(bos=output.bos, eos=output.eos).fill([encoded])
    shown = {name.removeprefix("input_"): rows.values.tolist() for name, rows in columns.items()}
    shown["tokens"] = list(map(engine.piece, shown["ids"]))
    if engine.model:
        shown["words"] = tokenizer.words(*as_strings(texts))
    return shown


def inspect_chat(tokenizer: Tokenizer, config: Config, record: str) -> dict[str, Any]:
    """Return the row's columns, and its text as `runs` of tokens that are all learned or all not."""
    columns = _row(tokenizer, config, record)
    if "loss_mask" in columns:
        ids = iter(columns["input_ids"])
        runs = [
            ("learned" if flag else "context", [next(ids) for _ in flags])
            for flag, flags in itertools.groupby(columns["loss_mask"])
        ]
    else:
        kinds = ("context", "chosen", "rejected")
        runs = [(kind, columns[name]) for kind, name in zip(kinds, PREFERENCE_COLUMNS, strict=True)]
    decode = functools.partial(tokenizer.decode, skip_special_tokens=False)
    return {
        **columns,
        "runs": [{"kind": kind, "tokens": len(run), "text": decode(run)} for kind, run in runs],
    }


def _row(tokenizer: Tokenizer, config: Config, record: str) -> dict[str, list[int]]:
    try:
        value = json.loads(record)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"That is not one record in JSON ({error}). Give one line of the file."
        ) from None
    if isinstance(value, list):
        value = {config.input.messages_field: value}
    config = with_preference(config, [value])
    encoder = RowEncoder(tokenizer, config)
    try:
        chat = read_chat(functools.partial(look_up, value), config.input)
        text, whole = Ragged.from_texts([chat.to_json()]), np.ones(1, bool)
        row = Rows(pa.record_batch({"index": [0]}), {"text": text}, whole, whole)
        rows = encoder.encode(row, Counter())
    except (BadRecord, BadRows, UnicodeEncodeError) as error:
        reason = error.reasons[0] if isinstance(error, BadRows) else error
        raise InputError(f"This record would be rejected: {reason}.") from None
    return {name: column.values.tolist() for name, column in rows.columns.items()}

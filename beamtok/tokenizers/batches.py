"""Between the Python API's lists, Arrow arrays and tensors, and the ragged batches inside."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beamtok.arrays import Int32s
from beamtok.errors import InputError, UsageError
from beamtok.ragged import BATCH_BYTES, Ragged, offsets_of
from beamtok.threads import batch_size
from beamtok.tokenizers.post_processor import NOWHERE, OFFSETS, SEQUENCE_IDS, WORD_IDS

type Texts = Sequence[str] | pa.Array | pa.ChunkedArray
type IdRows = Sequence[Sequence[int]] | np.ndarray | pa.Array | pa.ChunkedArray

_NOT_STRINGS = "Every text must be a string, and none may be null."
_SURROGATE = "A text holds a lone surrogate, which is not Unicode text. Remove or replace it."


def check_counts(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
            raise UsageError(f"`{name}` must be a whole number of at least 1, not {value!r}.")


def _check_collection(items: object, of: str, *, in_order: bool = True) -> None:
    """Refuse what Python would iterate over without complaint, but not as the caller means."""
    if isinstance(items, str | bytes):
        remedy = "Put a single one in a list" if of == "strings" else "Convert it to numbers"
    elif isinstance(items, Mapping) or hasattr(items, "columns"):
        remedy = "Give its values, or one column"
    elif in_order and isinstance(items, set | frozenset):
        remedy = "It has no order, so sort it"
    elif not hasattr(items, "__iter__") and not hasattr(items, "__getitem__"):
        remedy = "Put them in a list"
    else:
        return
    raise UsageError(f"Expected a list of {of}, not {type(items).__name__}. {remedy}.")


def utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise InputError(_SURROGATE) from error
    except AttributeError as error:
        raise UsageError(f"Expected one string, not {type(text).__name__}.") from error


class Rows(NamedTuple):
    texts: Texts
    groups: Int32s | None  # If the texts are words, offsets that say which belong to each row.
    is_single: bool


def as_rows(given: Any, is_split_into_words: bool) -> Rows:
    """The result stays as it is if the caller's lists change."""
    if not is_split_into_words and isinstance(given, str):
        return Rows([given], None, True)
    if isinstance(given, str):
        raise UsageError("With `is_split_into_words`, give a list of words, not a string.")
    _check_collection(given, "strings")
    is_arrow = isinstance(given, pa.Array | pa.ChunkedArray)
    if not is_split_into_words:
        texts = given if is_arrow else list(given)
        if len(texts) and isinstance(texts[0], list | tuple):
            raise UsageError(
                f"{_NOT_STRINGS} For pairs give `text_pair`, and for words `is_split_into_words`."
            )
        return Rows(texts, None, False)
    items = given.to_pylist() if is_arrow else list(given)
    is_single = not items or isinstance(items[0], str)
    rows = [items] if is_single else items
    for row in rows:
        _check_collection(row, "strings")
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return Rows([*itertools.chain.from_iterable(rows)], offsets_of(lengths), is_single)


def divide(texts: Texts, threads: int) -> tuple[Sequence[Ragged | list[str]], int]:
    """Return one batch or more, and about how many bytes they hold. `as_ragged` takes each."""
    _check_collection(texts, "strings")
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        chunks = _as_chunks(texts)
        total = sum(len(chunk.values) for chunk in chunks)
        return [
            each for chunk in chunks for each in chunk.batches(batch_size(total, threads))
        ], total
    strings = list(texts)
    try:
        ends = np.fromiter(map(str.__len__, strings), np.int64, len(strings)).cumsum()
    except TypeError as error:
        raise UsageError(_NOT_STRINGS) from error
    total = int(ends[-1]) if strings else 0
    size = batch_size(total, threads)
    cuts = {*(np.searchsorted(ends, np.arange(size, total, size)) + 1).tolist(), len(strings)}
    return [strings[start:stop] for start, stop in itertools.pairwise([0, *sorted(cuts)])], total


def as_ragged(batch: Ragged | list[str]) -> Ragged:
    """Arrow would leave a copy in UTF-8 inside each of the caller's strings."""
    try:
        return batch if isinstance(batch, Ragged) else Ragged.from_texts([*map(str.encode, batch)])
    except UnicodeEncodeError as error:
        raise InputError(_SURROGATE) from error


def _as_chunks(array: pa.Array | pa.ChunkedArray) -> list[Ragged]:
    try:
        if array.null_count or not (len(array) == 0 or isinstance(array[0].as_py(), str)):
            raise UsageError(_NOT_STRINGS)
        chunked = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
        chunks = chunked.cast(pa.string()).chunks
        for chunk in chunks:  # Kernels rely on valid UTF-8.
            chunk.validate(full=True)
    except pa.ArrowException as error:
        raise UsageError(f"Cannot read the texts as strings: {error}") from error
    return list(map(Ragged.from_arrow, chunks or [pa.array([], pa.string())]))


def stream(texts: Iterable[str]) -> Iterator[Ragged]:
    """Batch an iterable without holding all of it."""
    _check_collection(texts, "strings", in_order=False)
    pending, size = [], 0
    for text in texts:
        pending.append(utf8(text))
        size += len(text)
        if size >= BATCH_BYTES:
            yield Ragged.from_texts(pending)
            pending, size = [], 0
    yield Ragged.from_texts(pending)


def as_ids(rows: IdRows, vocab_size: int) -> Ragged:
    ids = _as_integers(rows)
    if len(ids.values) and ids.values.view(np.uint32).max() >= vocab_size:
        unknown = ids.values[ids.values.view(np.uint32).argmax()]
        raise InputError(f"There is no id {unknown}: this tokenizer's are 0 to {vocab_size - 1}.")
    return ids


def as_masks(rows: IdRows, ids: Ragged) -> Ragged:
    masks = _as_integers(rows)
    if not np.array_equal(masks.offsets, ids.offsets):
        raise UsageError("`token_mask` must have one value for each id.")
    return masks


def _as_integers(rows: IdRows) -> Ragged:
    _check_collection(rows, "ids")
    try:
        if isinstance(rows, pa.ChunkedArray):
            rows = rows.combine_chunks()
        if not isinstance(rows, pa.Array):
            rows = pa.array(list(map(_as_list, rows)))
        # Arrow would turn "7" into 7, and the True of a mask into 1.
        if getattr(rows.type, "value_type", None) in (pa.string(), pa.large_string(), pa.bool_()):
            raise TypeError(rows.type)
        lists = rows.cast(pa.list_(pa.int32()))
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise UsageError(
            "`decode` takes one list of integer ids, and `decode_batch` a list of them."
        ) from error
    if lists.null_count or lists.flatten().null_count:
        raise UsageError("Expected rows of integer ids, without nulls.")
    return Ragged.from_arrow(lists)


def _as_list(row: Any) -> Any:
    if isinstance(row, set | frozenset):
        raise TypeError("a set has no order")
    return row.tolist() if hasattr(row, "tolist") else row


def as_strings(rows: Ragged) -> list[str]:
    """Decode each row, with U+FFFD for bytes that are not a whole character."""
    try:
        strings: list[str] = rows.to_strings().to_pylist()
    except UnicodeDecodeError:
        return [row.decode(errors="replace") for row in rows.to_binary().to_pylist()]
    return strings


def as_output(columns: dict[str, Ragged], tensors: str | None, *, single: bool) -> dict[str, Any]:
    if tensors is None:
        lists = {name: _as_lists(name, rows) for name, rows in columns.items()}
        return {name: rows[0] for name, rows in lists.items()} if single else lists
    if tensors not in ("np", "pt"):
        raise UsageError(f'`return_tensors` must be "np" or "pt", not {tensors!r}.')
    lengths = columns["input_ids"].lengths
    if len(np.unique(lengths)) > 1:
        raise UsageError(
            "The rows differ in length. Set `padding`, and `truncation` if some are too long."
        )
    shape = len(lengths), lengths.max(initial=0)
    arrays = {name: rows.values.reshape(shape) for name, rows in columns.items()}
    if OFFSETS in arrays:
        arrays[OFFSETS] = arrays[OFFSETS].view(np.int32).reshape(*shape, 2)
    return {name: as_tensor(array, tensors) for name, array in arrays.items()}


def as_tensor(array: np.ndarray, tensors: str | None) -> Any:
    if tensors != "pt":
        return array.astype(np.int64) if tensors else array.tolist()
    import torch

    return torch.from_numpy(array.astype(np.int64))


def _as_lists(name: str, rows: Ragged) -> list[list[Any]]:
    if name == OFFSETS:
        # NumPy makes a tuple of each record.
        items = rows.values.view("i4,i4").tolist()
    elif name in (WORD_IDS, SEQUENCE_IDS):
        items = np.ma.masked_equal(rows.values, NOWHERE).tolist()
    else:
        return list(rows.to_lists().to_pylist())
    return [items[start:end] for start, end in itertools.pairwise(rows.offsets.tolist())]

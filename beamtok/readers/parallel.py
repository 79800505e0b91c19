"""Parallel text: the same content in several languages, small enough to hold in memory."""

import functools
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.configs.schema import Config, Input
from beamtok.errors import InputError
from beamtok.ragged import Ragged
from beamtok.readers.documents import GROUP, POSITION, FileTask, ReadOptions
from beamtok.readers.listing.selection import _is_note
from beamtok.readers.listing.sources import Source, find_sources
from beamtok.readers.listing.suffixes import kind_of
from beamtok.readers.preflight import inspect_sources
from beamtok.readers.read import read

MAX_PARALLEL_BYTES = 256 << 20

_NO_LANGUAGE = re.compile(r"(?i)txt|dev|devtest|test|train|valid(ation)?")
_FURTHER_REFERENCE = re.compile(r"-ref-\d+\.")  # NTREX has two translations into Spanish.
_LANGUAGES_NAMED = 8
_log = logging.getLogger("beamtok")


def read_parallel(path: str, group_by: str | None = None) -> dict[str, Ragged]:
    """Return each language's lines or records, equally many, with the languages in sorted order.

    Records name their language in the field `group_by`. If none has it, as in text files, each
    file is a language. So a corpus and its parallel text need not have the same form.
    """
    path = os.fspath(path)
    sources = _find(path)
    config = Config(Input(code_documents="line", group_by=group_by))
    by_file = list(zip(sources, _read_files(sources, ReadOptions(config), path), strict=True))
    if group_by and any(rows[GROUP].null_count < len(rows) for _, rows in by_file):
        by_language, unit = _by_field(by_file, group_by), "records"
    else:
        by_language = dict(zip(_languages(sources), (rows for _, rows in by_file), strict=True))
        unit = "lines" if all(source.format == "text" for source in sources) else "records"
    if len(by_language) < 2:
        lack = f' and no record has the field "{group_by}"' if "" in by_language else ""
        raise InputError(
            f"{path} has only one language{lack if group_by else ''}, and parallel text needs at "
            "least two. Give a folder with a file for each, such as eng.txt and hin.txt, or records "
            "with a language field and --group-by FIELD."
        )
    if unit == "lines":
        by_language = _without_gaps(by_language, path)
    texts = {language: _texts(by_language[language]) for language in sorted(by_language)}
    _check_parallel(texts, path, unit)
    return texts


def _find(path: str) -> list[Source]:
    # All are listed as text, since a suffix may be a language: .pl is Polish and .fa is Persian.
    listed, sources = find_sources([path], "text"), []
    for source in listed:
        name = source.name.rpartition("/")[2]
        if len(listed) > 1 and (_is_note(name) or _FURTHER_REFERENCE.search(name)):
            _log.info("Skipping %r in the parallel text.", source.name)
            continue
        kind = kind_of(source.path, None)[0]
        sources.append(msgspec.structs.replace(source, format="text" if kind == "fasta" else kind))
    if not sources:
        raise InputError(f"{path} holds no parallel text, only notes such as {listed[0].name}.")
    inspect_sources([source for source in sources if source.format == "text"], Config())
    return sources


def _read_files(sources: Sequence[Source], options: ReadOptions, path: str) -> Iterator[pa.Table]:
    size = 0
    for source in sources:
        batches = []
        for batch in read(FileTask(source), options):
            if batch.rejects:
                fault = batch.rejects[0]
                raise InputError(
                    f"{source.path}:{fault.position}: {fault.reason.partition('; ')[0]}. Parallel "
                    'text must be UTF-8, as lines or in the field "text" of every record. Fix the '
                    "file, or leave it out."
                )
            if (size := size + batch.documents["text"].nbytes) > MAX_PARALLEL_BYTES:
                raise InputError(
                    f"{path} has more than {MAX_PARALLEL_BYTES >> 20} MB of text, the limit for "
                    "parallel text. A thousand sentences in each language are enough."
                )
            batches.append(batch.documents)
        yield pa.Table.from_batches(batches, options.schema)


def _by_field(by_file: Sequence[tuple[Source, pa.Table]], field: str) -> dict[str, pa.Table]:
    for source, rows in by_file:
        if len(nameless := rows.filter(pc.equal(pc.fill_null(rows[GROUP], ""), ""))):
            raise InputError(
                f'{source.path}:{nameless[POSITION][0]} has no language in the field "{field}". '
                "Give it one, or leave it out."
            )
    rows = pa.concat_tables(rows for _, rows in by_file).sort_by(GROUP)  # The sort is stable.
    runs = pc.run_end_encode(rows[GROUP].combine_chunks())
    ends = runs.run_ends.to_pylist()
    return {
        language: rows[start:end]
        for language, start, end in zip(runs.values.to_pylist(), [0, *ends], ends, strict=False)
    }


def _languages(sources: Sequence[Source]) -> list[str]:
    """Name each file by the last part of its path that tells it from the others.

    That fits hin.txt, hin_Deva.dev, dev.hin_Deva, newstest2019-ref.hin.txt and hin/news.txt.
    """
    if len(sources) == 1:
        return [""]
    names = [_name_parts(source) for source in sources]
    while all(len(parts) > 1 for parts in names) and len({parts[-1] for parts in names}) == 1:
        names = [parts[:-1] for parts in names]
    files: dict[str, Source] = {}
    for parts, source in zip(names, sources, strict=True):
        if (other := files.setdefault(parts[-1], source)) is not source:
            raise InputError(
                f"{other.path} and {source.path} are both named as the language {parts[-1]}. Give "
                "a folder or a glob with one file for each language, or records with --group-by."
            )
    return list(files)


def _name_parts(source: Source) -> list[str]:
    parts = re.split(r"[./]", source.name)
    suffixes = bool(source.compression) + (source.format != "text")
    parts = parts[: len(parts) - suffixes]
    return [part for part in parts if not _NO_LANGUAGE.fullmatch(part)] or [source.name]


def _without_gaps(files: dict[str, pa.Table], path: str) -> dict[str, pa.Table]:
    """In files of equal length, a blank line is a missing translation. Drop that line from all."""
    numbers = [rows[POSITION].to_numpy() for rows in files.values()]
    ends = {int(each.max(initial=0)) for each in numbers}
    if len(ends) > 1 or len({len(each) for each in numbers}) == 1:
        return files
    shared = functools.reduce(np.intersect1d, numbers)
    gaps = len(functools.reduce(np.union1d, numbers)) - len(shared)
    _log.warning("Lines of %r that are blank in some language are left out: %d.", path, gaps)
    return {
        language: rows.filter(np.isin(each, shared))
        for (language, rows), each in zip(files.items(), numbers, strict=True)
    }


def _texts(rows: pa.Table) -> Ragged:
    """Join again the chunks of any very long record."""
    chunks = Ragged.from_arrow(rows["text"].combine_chunks())
    return chunks.grouped(np.flatnonzero(np.append(rows["index"], 0) == 0).astype(np.int32))


def _check_parallel(texts: Mapping[str, Ragged], path: str, unit: str) -> None:
    if empty := [language for language, rows in texts.items() if not len(rows.values)]:
        raise InputError(
            f"{path} has no text in {_some(empty)}. Add it, or leave the language out."
        )
    usual = Counter(map(len, texts.values())).most_common(1)[0][0]
    if odd := [f"{name} ({len(rows):,})" for name, rows in texts.items() if len(rows) != usual]:
        alike = [name for name, rows in texts.items() if len(rows) == usual]
        raise InputError(
            f"{path} is not parallel: the number of {unit} is {usual:,} in "
            f"{_some(alike)}, but not in {_some(odd)}. Give every language the same "
            f"{unit}, or leave out those that differ."
        )


def _some(names: Sequence[str]) -> str:
    more = len(names) - _LANGUAGES_NAMED
    return ", ".join(names[:_LANGUAGES_NAMED]) + (f" and {more:,} more" if more > 0 else "")

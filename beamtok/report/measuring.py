"""From a sample and some tokenizers to all the figures of a report."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from beamtok.errors import BadRows
from beamtok.report import figures
from beamtok.report.digits import digits
from beamtok.report.fidelity import normalization, round_trips
from beamtok.report.findings import findings
from beamtok.report.overlaps import overlaps
from beamtok.report.parity import parallel_text, parity
from beamtok.report.passages import passages
from beamtok.report.sampling import Sample
from beamtok.report.subject import Subject
from beamtok.report.token_counts import (
    Census,
    Pieces,
    by_vocab_size,
    compression,
    row_lengths,
    usage,
)
from beamtok.report.vocabulary import Vocabulary
from beamtok.rows.preparing import row_settings
from beamtok.threads import available_cores, map_batches
from beamtok.tokenizers.models.engine import Encoded
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.trainers.checking import first_tokens


def measure(
    subject: Subject, sample: Sample, census: Census | None, generator: str
) -> figures.Report:
    tokenizers = subject.tokenizers
    wanted = Normalizer.of(subject.config.prepare)
    parallel = subject.parallel
    if any(Normalizer.of(each.preparation.prepare) != wanted for each in tokenizers.values()):
        sample = dataclasses.replace(sample, texts=wanted.apply(sample.texts))  # As a job would.
        parallel = {language: wanted.apply(texts) for language, texts in parallel.items()}
    sample, encodings = _encode(sample, list(tokenizers.values()))
    merge_counts = [
        len(each.engine.model.merges) for each in tokenizers.values() if each.engine.model
    ]
    census = None if sample.is_whole else census
    groups_agree = subject.config.input.is_grouped or not sample.grouped_by
    census_by_group = census if groups_agree else None
    basis = figures.Bases(
        bytes_per_token="exact" if sample.is_whole or census_by_group else "sample",
        usage="exact" if sample.is_whole or census else "sample",
        others="exact" if sample.is_whole else "sample",
    )

    vocabularies = {name: Vocabulary.of(each) for name, each in tokenizers.items()}
    occurrences = {
        name: census.occurrences if census else np.bincount(encoded.ids.values, minlength=len(each))
        for (name, each), encoded in zip(tokenizers.items(), encodings, strict=True)
    }

    def figures_of(name: str, tokenizer: Tokenizer, encoded: Encoded) -> figures.TokenizerFigures:
        ids, engine, model = encoded.ids, tokenizer.engine, tokenizer.engine.model
        pieces = Pieces.of(model, sample) if model else None
        overall, by_group = compression(sample, ids, pieces, census_by_group)
        curve = by_vocab_size(model, sample, pieces, merge_counts) if model and pieces else []
        firsts, period_share = first_tokens(engine, ids)
        return figures.TokenizerFigures(
            name=name,
            fingerprint=tokenizer.fingerprint,
            engine=engine.name,
            vocab_size=tokenizer.vocab_size,
            overall=overall,
            by_group=by_group,
            by_vocab_size=curve,
            row_lengths=row_lengths(sample, ids, len(tokenizer.single.tokens)),
            usage=usage(vocabularies[name], occurrences[name]),
            by_script=vocabularies[name].by_script(),
            digits=digits(vocabularies[name]),
            parity=parity(engine.text_engine, parallel) if parallel else None,
            first_tokens=firsts,
            period_first_share=period_share,
            round_trips=round_trips(engine, sample, encoded),
            normalization=normalization(engine.text_engine, sample.texts),
        )

    measured = list(map(figures_of, tokenizers, tokenizers.values(), encodings, strict=True))
    sizes = census_by_group.bytes if census_by_group else sample.totals(sample.texts.lengths)
    all_bytes = sizes.total() or 1
    corpus = figures.Corpus(
        files=len(subject.sources),
        stored_bytes=sum(source.size for source in subject.sources),
        row="sentence" if row_settings(subject.config).sentences else "document",
        grouped_by=sample.grouped_by,
        sample_bytes=len(sample.texts.values),
        sample_rows=len(sample.texts),
        sample_misses_ends=sample.misses_ends,
        refused_rows=sample.refused_rows,
    )
    return figures.Report(
        generator=generator,
        corpus=corpus,
        shards=subject.shards,
        parallel=parallel_text(parallel) if parallel else None,
        basis=basis,
        groups={group: size / all_bytes for group, size in sizes.most_common()},
        tokenizers=measured,
        overlaps=overlaps(vocabularies, occurrences),
        passages=passages(sample, [tokenizer.engine for tokenizer in tokenizers.values()]),
        findings=[
            finding for each in measured for finding in findings(each, basis, len(measured) > 1)
        ],
    )


def _encode(sample: Sample, tokenizers: Sequence[Tokenizer]) -> tuple[Sample, list[Encoded]]:
    """Leave out the rows that any tokenizer refuses, so that all are judged on the same text."""

    def encode(tokenizer: Tokenizer) -> Encoded:
        engine = tokenizer.engine
        parts = map_batches(
            lambda texts: engine.encode(texts, False), sample.texts, available_cores()
        )
        return Encoded.concatenate(parts, len(sample.texts.values))

    while True:
        try:
            return sample, list(map(encode, tokenizers))
        except BadRows as error:
            sample = sample.without(list(error.reasons))

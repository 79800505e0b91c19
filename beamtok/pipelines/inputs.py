"""The input of a job: its files, checked against its settings, and any function of the user's."""

from collections.abc import Sequence

import apache_beam as beam

from beamtok import layout, storage
from beamtok.configs.schema import Config
from beamtok.readers.listing.sources import Source
from beamtok.rows.settings import check_formats
from beamtok.transforms import MapDocuments, ReadDocuments
from beamtok.transforms.documents import BatchFunction


def read_documents(
    inputs: str | Sequence[str],
    output: str,
    config: Config,
    function: BatchFunction | None,
    version: str | None,
    trained_with: Config | None = None,
    reserved: Sequence[str] = layout.RESERVED,
) -> tuple[beam.PTransform, list[Source]]:
    """Return ReadDocuments, with MapDocuments after it if there is a function, and the files found.

    Nothing is read from the `reserved` names in the output folder.
    """
    own = [storage.join(str(output), name) for name in (*reserved, layout.WORK_FOLDER)]
    read = ReadDocuments(inputs, config, exclude=own)
    check_formats(config, read.sources, trained_with)
    if function is None and version is None:
        return read, read.sources
    return read | MapDocuments(function, version), read.sources

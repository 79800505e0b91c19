"""The input of a job: its files, checked against its settings, and any function of the user's."""

from collections.abc import Sequence

from beamtok import layout, storage
from beamtok.configs.schema import Config
from beamtok.dataset.recipe import Recipe
from beamtok.rows.settings import check_formats
from beamtok.tokenizers.sharing import SharedTokenizer
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.transforms import MapDocuments, ReadDocuments
from beamtok.transforms.stages import BatchFunction


class Documents:
    """`read` is ReadDocuments, with MapDocuments after it if there is a function.

    Nothing is read from the `reserved` names in the output folder.
    """

    def __init__(
        self,
        inputs: str | Sequence[str],
        output: str,
        config: Config,
        function: BatchFunction | None,
        version: str | None,
        trained_with: Config | None = None,
        reserved: Sequence[str] = layout.RESERVED,
    ) -> None:
        own = [storage.join(str(output), name) for name in (*reserved, layout.WORK_FOLDER)]
        self.read, self._functions = ReadDocuments(inputs, config, exclude=own), []
        self.sources = self.read.sources
        check_formats(config, self.sources, trained_with)
        if function or version:
            self.read |= (mapping := MapDocuments(function, version))
            self._functions = [mapping.function]

    def check(self, kind: type[Recipe], config: Config, tokenizer: Tokenizer | None = None) -> None:
        """Refuse now what a stage would refuse, before anything is written or any machine started."""
        shared = None if tokenizer is None else SharedTokenizer.of(tokenizer)
        kind.define(config, self.sources, tokenizer=shared, functions=self._functions)

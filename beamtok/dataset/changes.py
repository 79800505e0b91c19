"""What has changed since a dataset was published: its inputs, its settings and its own files."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from beamtok import storage
from beamtok.configs.loading import differences
from beamtok.dataset.manifest import InputFile, Manifest
from beamtok.dataset.publishing import OutputFolder, checksum
from beamtok.dataset.recipe import Recipe
from beamtok.dataset.summary import Change
from beamtok.errors import InputError
from beamtok.layout import RESERVED
from beamtok.readers.hashing import ByteRange, RangeDigest, byte_ranges
from beamtok.readers.listing.sources import Source
from beamtok.readers.plan import Task, has_ranges, plan_tasks
from beamtok.storage import urls


class Inventory:
    """Says which ranges have to be hashed, and then what their digests show."""

    def __init__(
        self,
        recipe: Recipe,
        sources: Sequence[Source],
        folder: OutputFolder,
        old: Manifest | None,
        hashed: Sequence[InputFile] = (),
    ) -> None:
        """`hashed` describes the sources, if this job has hashed them already."""
        self.sources, self.inputs = sources, list(hashed)
        self._recipe, self._old = recipe, old
        sizes = folder.sizes(*RESERVED)
        self.present = set(sizes)  # The paths in the output folder that beamtok uses.
        published = [
            file for file in (old.files if old else ()) if sizes.get(file.path) == file.size
        ]
        # The checksums of the files that are as the manifest lists them.
        self.intact = {file.path: file.checksum for file in published}
        on_disk = (
            [] if storage.is_url(folder.path) else published
        )  # An object store checks its own.
        self._outputs = {
            file.path: ByteRange(storage.join(folder.path, file.path), 0, file.size)
            for file in on_disk
        }

    def ranges(self) -> list[ByteRange]:
        """A file in an object store is not read if its ETag is unchanged."""
        known, of_inputs = self._known(), []
        for source in () if self.inputs else self.sources:
            step = self._recipe.read_options.part_bytes(source)
            has_lines = source.format in ("text", "json", "jsonl") and not source.compression
            before = known.get(urls.lasting(source.path))
            version = before.version if before else None
            of_inputs.append(list(byte_ranges(source.path, source.size, step, has_lines, version)))
        self._range_counts = list(map(len, of_inputs))
        return [*itertools.chain(*of_inputs), *self._outputs.values()]

    def complete(self, digests: Sequence[RangeDigest]) -> None:
        known, left = self._known(), iter(digests)
        self.inputs += [
            _describe(
                source, list(itertools.islice(left, count)), known.get(urls.lasting(source.path))
            )
            for source, count in zip(self.sources, self._range_counts, strict=False)
        ]
        for path, found in zip(self._outputs, left, strict=True):
            if found.digest != self.intact[path]:
                del self.intact[path]

    def tasks(self) -> list[Task]:
        """Plan the tasks, and give each a key that is a hash of all that decides its output."""
        recipe, options = self._recipe, self._recipe.read_options
        inputs = {each.source: each for each in self.inputs}
        in_ranges = (each.name for each in self.sources if has_ranges(each, options))
        lines = {name: inputs[name].lines for name in in_ranges}

        def identity(source: Source, task: Task) -> list[object]:
            group = source.input if recipe.config.input.group_by_input else None
            digests = inputs[source.name].digests
            if task.end:
                digests = digests[task.ranges_read(options, lines[source.name])]
            return [source.name, source.format, source.compression, group, digests]

        def key_of(task: Task) -> str:
            contents = [identity(source, task) for source in task.sources]
            facts = [recipe.key, task.start, task.end, task.lines_before, contents]
            return checksum(msgspec.msgpack.encode(facts))

        tasks = plan_tasks(self.sources, options, lines)
        return [msgspec.structs.replace(task, key=key_of(task)) for task in tasks]

    def changes(self) -> Iterator[Change]:
        """Tell the user why there is work to do."""
        old, recipe = self._old, self._recipe
        if old is None:
            yield from (Change("new", each.source) for each in self.inputs)
            return
        yield from (Change("settings", each) for each in differences(old.settings, recipe.config))
        for what, before, now in (
            ("columns", old.kept_types, recipe.kept_types),
            ("tokenizer", old.tokenizer, recipe.fingerprint),
            ("function", old.functions, recipe.function_versions),
            ("version", old.beamtok, recipe.version),
        ):
            if before != now:
                yield Change(what, f"{before} -> {now}")
        earlier, same_ranges = {each.source: each for each in old.inputs}, self._has_old_ranges()
        for each in self.inputs:
            if each.source not in earlier:
                yield Change("new", each.source)
            elif _is_edited(earlier.pop(each.source), each, same_ranges):
                yield Change("edited", each.source)
        yield from (Change("removed", name) for name in earlier)
        yield from (
            Change("damaged", file.path) for file in old.files if file.path not in self.intact
        )

    def _known(self) -> dict[str, InputFile]:
        earlier = self._old.inputs if self._old and self._has_old_ranges() else ()
        return {urls.lasting(each.location): each for each in earlier}

    def _has_old_ranges(self) -> bool:
        """Tell whether the old digests cover the same ranges of each file as new ones would."""
        assert self._old
        before, now = self._old.settings, self._recipe.config
        reads_alike = before.input == now.input and self._old.beamtok == self._recipe.version
        in_one_part = bool(self._old.functions) or before.selects
        reads_alike &= in_one_part == self._recipe.read_options.in_one_part
        return reads_alike and before.output.shard_mb == now.output.shard_mb


def _describe(source: Source, found: list[RangeDigest], known: InputFile | None) -> InputFile:
    digests = [each.digest or "" for each in found]
    lines = [each.lines for each in found] if len(found) > 1 else []
    if known and not any(digests):
        digests, lines = known.digests, known.lines
    location, version = urls.public(source.path), found[0].version
    return InputFile(source.name, location, source.input, source.size, digests, lines, version)


def _is_edited(before: InputFile, now: InputFile, same_ranges: bool) -> bool:
    comparable = same_ranges or len(before.digests) == len(now.digests) == 1
    return before.size != now.size or (comparable and before.digests != now.digests)


def refuse_other_corpus(folder: str, old: Manifest, inputs: Sequence[InputFile]) -> None:
    """Raise before any work if no INPUT, file name or content is one of those of the last run."""

    def marks(files: Sequence[InputFile]) -> set[object]:
        return {mark for file in files for mark in (file.input, file.source, (*file.digests,))}

    if old.inputs and inputs and marks(old.inputs).isdisjoint(marks(inputs)):
        loss = f"all {old.totals['written']:,} documents, which came from {old.inputs[0].input}"
        raise _refusal(folder, loss)


def refuse_shrinking(folder: str, old: Manifest, recipe: Recipe, now: Counter[str]) -> None:
    """Keep a mistyped INPUT, or a crawl that half failed, from replacing a good dataset."""
    before = old.totals
    # Another version or another --documents can make fewer documents of the same text.
    is_comparable = old.beamtok == recipe.version and old.settings.input == recipe.config.input
    has_less_text = 2 * now["bytes"] < before["bytes"]
    if 2 * now["written"] < before["written"] and (is_comparable or has_less_text):
        lost = before["written"] - now["written"]
        raise _refusal(folder, f"{lost:,} of the {before['written']:,} documents")
    if 10 * now["bytes"] < before["bytes"]:  # Such as of a file that is one document.
        raise _refusal(folder, f"{1 - now['bytes'] / before['bytes']:.0%} of the text")


def _refusal(folder: str, loss: str) -> InputError:
    return InputError(
        f"In {folder}, this run would remove {loss}, so nothing was published. Check INPUT and "
        "the settings. If they are right, give --allow-shrink."
    )

"""Cutting a vocabulary down to the tokens that a corpus uses most.

It edits the `tokenizer.json`, so all but the vocabulary stays as it was. A BPE token always comes
about from the same two parts, whatever stands beside it. So it stays reachable as long as they stay,
and only a token that is part of no kept token may go.
"""

import dataclasses
import heapq
import re
from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np

from beamtok.arrays import Flags, Int32s, Int64s
from beamtok.errors import UsageError
from beamtok.ragged import Ragged
from beamtok.tokenizers.formats import folder, hf_json
from beamtok.tokenizers.formats.extended_files import with_own_class
from beamtok.tokenizers.formats.hf_json import Json
from beamtok.tokenizers.models.bpe import Merges
from beamtok.tokenizers.normalizer_steps import METASPACE
from beamtok.tokenizers.trainers.trainer import with_size

_BYTE = re.compile(r"<0x[0-9A-F]{2}>")
_HIGH_BYTES = {f"<0x{byte:02X}>" for byte in range(128, 256)}


class Pruned(NamedTuple):
    files: folder.Files
    old_ids: Int32s  # Of each token that is left, in their old order.


@dataclasses.dataclass
class _Tree:
    """Each list has an item for each id."""

    parts: list[list[int]]  # What a token's uses turn into once it has gone.
    is_merged: list[bool]  # Whether it needs those parts to come about.
    is_reachable: list[bool]


class Pruner:
    """Its constructor refuses a tokenizer that cannot be pruned to that size."""

    def __init__(self, tokenizer: folder.Definition, size: int) -> None:
        self._tokenizer, self._size, files = tokenizer, size, tokenizer.files
        self._name = folder.NATIVE if folder.NATIVE in files else folder.NOT_NATIVE
        self._file = _prunable(tokenizer, self._name)
        model, self._added = self._file["model"], hf_json.added_tokens(self._file)
        vocabulary = model["vocab"]
        if isinstance(vocabulary, list):  # Unigram's pieces and scores.
            vocabulary = {piece: token_id for token_id, (piece, _) in enumerate(vocabulary)}
        self._ids = vocabulary | {token.content: token.id for token in self._added}
        by_id = {token_id: name for name, token_id in self._ids.items()}
        self._names = [by_id.get(token_id, "") for token_id in range(tokenizer.engine.size)]
        merges = model.get("merges")
        self._merges = None if merges is None else hf_json.read_merges(merges, self._ids)
        self._is_needed = self._needed()
        least, most = np.count_nonzero(self._is_needed), len(self._ids) - 1
        if not least <= size <= most:
            raise UsageError(
                f"This tokenizer has {most + 1:,} tokens, and needs {least:,} for its added tokens and "
                f"its alphabet. Give a --vocab-size from {least:,} to {most:,}."
            )

    def prune(self, uses: Int64s) -> Pruned:
        """`uses` says how often each id occurs in the corpus."""
        is_kept = _kept(self._tree(), self._is_needed.tolist(), uses.tolist(), self._size)
        old_ids = np.flatnonzero(is_kept).astype(np.int32)
        new_ids = {old: new for new, old in enumerate(old_ids.tolist())}
        file, config = _renumbered(self._file, self._names, new_ids), self._tokenizer.config
        if self._merges is not None:
            merges = self._merges
            merges = merges.take(
                is_kept[merges.lefts] & is_kept[merges.rights] & is_kept[merges.results]
            )
            pairs = zip(merges.lefts.tolist(), merges.rights.tolist(), strict=True)
            file["model"]["merges"] = [
                (self._names[left], self._names[right]) for left, right in pairs
            ]
        settings = folder.from_json(folder.with_roles_named(self._tokenizer)[folder.SETTINGS])
        settings.pop("vocab_size", None)
        if listed := settings.get("added_tokens_decoder"):
            ids = (new_ids[self._ids[token["content"]]] for token in listed.values())
            settings["added_tokens_decoder"] = dict(
                zip(map(str, ids), listed.values(), strict=True)
            )
        # A model's own class may take its special tokens' ids for granted.
        settings |= {"tokenizer_class": None} if self._name == folder.NATIVE else {}
        content = folder.to_json(file, indent=-1)
        config = config and with_size(config, len(old_ids))
        files = folder.compose(self._name, content, settings, config)
        has_own_class = self._name == folder.NATIVE and folder.ADAPTER in self._tokenizer.files
        return Pruned(with_own_class(files) if has_own_class else files, old_ids)

    def _needed(self) -> Flags:
        """Flag the added tokens, and all without which some text could no longer be encoded."""
        model, tokenizer = self._file["model"], self._tokenizer
        prefix = model.get("continuing_subword_prefix") or ""
        has_bytes = model.get("byte_fallback") and self._ids.keys() >= _HIGH_BYTES
        # A decoder would not make a space of the bytes of ▁. And without a special token's
        # characters, a unigram model would prefer that token for its spelling.
        characters = {METASPACE, *"".join(token.content for token in self._added)}

        def is_needed(name: str) -> bool:
            if has_bytes:
                return bool(_BYTE.fullmatch(name)) or name in characters or len(name.encode()) == 1
            letters = name.removeprefix(prefix) or name
            singles = [
                name[: len(name) - len(letters) + 1],
                *(prefix + each for each in letters[1:]),
            ]
            is_spelled = self._merges is not None or all(each in self._ids for each in singles)
            return len(letters) == 1 or not is_spelled

        needed = np.array([bool(name) and is_needed(name) for name in self._names])
        unknown = model.get("unk_id", self._ids.get(model.get("unk_token")))
        needed[[token.id for token in self._added]] = True
        needed[[*tokenizer.single.tokens, *tokenizer.pair.tokens, *tokenizer.roles.values()]] = True
        needed[[] if unknown is None else [unknown]] = True
        return needed

    def _tree(self) -> _Tree:
        names, merges = self._names, self._merges
        if merges is None:
            return _Tree([[] for _ in names], [False] * len(names), list(map(bool, names)))
        spelled = [[self._ids.get(letter, -1) for letter in name] for name in names]
        spelled = [[] if -1 in symbols or len(symbols) == 1 else symbols for symbols in spelled]
        parts = _merged(merges, spelled, fewest=2)
        is_merged = [ids == [own] for own, ids in enumerate(_merged(merges, parts, fewest=1))]
        is_looked_up = bool(self._file["model"].get("ignore_merges"))
        is_reachable = [
            merged or len(name) == 1 or (is_looked_up and bool(name))
            for merged, name in zip(is_merged, names, strict=True)
        ]
        return _Tree(parts, is_merged, is_reachable)


def _prunable(tokenizer: folder.Definition, name: str) -> Json:
    if folder.DNA in tokenizer.files:
        raise UsageError("Prune the base of this tokenizer, and then add its DNA k-mers again.")
    if name not in tokenizer.files:
        raise UsageError(
            "A SentencePiece .model cannot be pruned. Give the model's tokenizer.json."
        )
    file = hf_json.parse(tokenizer.files[name])
    model = file["model"]
    has_affixes = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    has_own_alphabet = file.get("beamtok", {}).get("characters")
    if ("merges" in model and (has_affixes or has_own_alphabet)) or model.get(
        "type"
    ) == "WordLevel":
        raise UsageError(
            "Only WordPiece, Unigram, and BPE without markers or clusters can be pruned. Train this "
            "tokenizer again with a smaller --vocab-size."
        )
    return file


def _merged(merges: Merges, rows: list[list[int]], fewest: int) -> list[list[int]]:
    values, offsets = (symbols := Ragged.from_lists(rows)).values.copy(), symbols.offsets
    return list(merges.apply(Ragged(values, offsets), fewest=fewest).to_lists().to_pylist())


def _kept(tree: _Tree, is_needed: list[bool], uses: list[int], size: int) -> Flags:
    """Drop the least used token that no other needs, again and again. Of equals, the later goes."""
    is_kept = [
        needed or reachable for needed, reachable in zip(is_needed, tree.is_reachable, strict=True)
    ]
    merged = (
        parts for parts, is_merged in zip(tree.parts, tree.is_merged, strict=True) if is_merged
    )
    dependants = Counter(part for parts in merged for part in parts)

    def is_free(token: int) -> bool:
        return is_kept[token] and not is_needed[token] and not dependants[token]

    queue = [(uses[token], -token) for token in range(len(uses)) if is_free(token)]
    heapq.heapify(queue)
    excess = sum(is_kept) - size
    while excess > 0:
        if not queue:
            raise UsageError(
                f"The added tokens need others too. Give --vocab-size {size + excess}."
            )
        count, token = heapq.heappop(queue)
        if count != uses[token := -token]:  # It has inherited more since.
            heapq.heappush(queue, (uses[token], -token))
            continue
        is_kept[token], excess = False, excess - 1
        for part in tree.parts[token]:
            uses[part] += count
            if tree.is_merged[token]:
                dependants[part] -= 1
                if is_free(part):
                    heapq.heappush(queue, (uses[part], -part))
    return np.array(is_kept)


def _renumbered(file: Json, names: list[str], new_ids: dict[int, int]) -> Json:
    added = [
        msgspec.structs.replace(each, id=new_ids[each.id]) for each in hf_json.added_tokens(file)
    ]
    model = dict(file["model"])
    if isinstance(vocabulary := model["vocab"], list):  # Unigram's pieces and scores.
        model["vocab"] = [entry for old, entry in enumerate(vocabulary) if old in new_ids]
        model["unk_id"] = new_ids.get(model["unk_id"])
    else:
        model["vocab"] = {
            names[old]: new for old, new in new_ids.items() if names[old] in vocabulary
        }
    processor = msgspec.json.decode(msgspec.json.encode(file.get("post_processor")))
    for step in hf_json.steps(processor):
        for token in step.get("special_tokens", {}).values():
            token["ids"] = [new_ids[old] for old in token["ids"]]
        for role in step.keys() & {"cls", "sep"}:
            step[role][1] = new_ids[step[role][1]]
    changed = {"added_tokens": msgspec.to_builtins(added), "post_processor": processor}
    return file | changed | {"model": model, "padding": None, "truncation": None}

"""What a job reports when it ends. `--json` prints these as they are."""

from collections import Counter

import msgspec

from beamtok.configs.schema import Prepare
from beamtok.dataset.manifest import COUNTED, Manifest
from beamtok.rows.encoding import Addition
from beamtok.rows.groups import GroupSize, group_sizes, is_tally
from beamtok.tokenizers.trainers.checking import Check


class Change(msgspec.Struct, frozen=True, gc=False):
    # "new", "edited", "removed", "damaged", "settings", "columns", "tokenizer", "function", "version"
    what: str
    detail: str


class DatasetSummary(msgspec.Struct, kw_only=True):
    job: str
    output: str
    dry_run: bool = False
    published: bool = False  # False if nothing had changed.
    read_as: dict[str, int]  # Numbers of files.
    changes: list[Change]
    prepared: Prepare
    added: list[Addition]
    tasks: int = 0
    tasks_to_do: int = 0
    parts_made: int = 0
    parts_reused: int = 0
    documents: int = 0  # Equal to the sum of the next seven.
    written: int = 0
    empty: int = 0
    rejected: int = 0
    dropped: int = 0  # Chats that were too long.
    filtered: int = 0  # By --where, or a function of the user's.
    duplicate: int = 0
    not_sampled: int = 0
    repeated: int = 0  # How often a document was written again, with --max-repeats.
    bytes: int = 0  # Of text, before normalization.
    words: int = 0
    rows: int = 0
    tokens: int = 0  # Without padding.
    learned_tokens: int = 0  # Those in the loss mask.
    bytes_per_token: float | None = None
    padding_tokens: int = 0
    losses: dict[str, int] = {}
    splits: dict[str, int] = {}  # Numbers of rows.
    groups: dict[str, dict[str, GroupSize]] = {}  # By split, and then by group.
    shards: int = 0
    engine: str | None = None
    seconds: float = 0.0

    def add_totals(self, manifest: Manifest) -> None:
        for name in COUNTED:
            setattr(self, name, manifest.totals.get(name, 0))
        self.losses = {
            name: count
            for name, count in manifest.totals.items()
            if name not in COUNTED and not is_tally(name)
        }
        self.groups = group_sizes(manifest.totals)
        splits: Counter[str] = Counter()
        for shard in manifest.shards:
            splits[shard.split or ""] += shard.rows
        splits.update(dict.fromkeys(manifest.settings.output.splits, 0))  # Show an empty one too.
        self.splits, self.rows, self.engine = dict(splits), splits.total(), manifest.engine
        self.shards = sum(bool(shard.rows) for shard in manifest.shards)
        self.padding_tokens = sum(shard.tokens for shard in manifest.shards) - self.tokens
        encoded = self.tokens + sum(
            self.losses.get(f"{how}_tokens", 0) for how in ("truncated", "dropped")
        )
        self.bytes_per_token = self.bytes / encoded if encoded else None


class TokenizerSummary(msgspec.Struct, kw_only=True):
    output: str
    vocab_size: int
    asked_size: int
    bytes_per_token: float | None  # On the training words, without framing.
    target_compression: float | None
    check: Check


class TrainingSummary(msgspec.Struct, kw_only=True):
    job: str = "train"
    output: str
    dry_run: bool = False
    kept: bool = False  # The folder had a tokenizer, which stays.
    counted: DatasetSummary | None = None
    weights: dict[str, float] = {}
    distinct_words: int = 0
    cut_share: float = 0.0
    tokenizers: list[TokenizerSummary] = []
    seconds: float = 0.0


class PruningSummary(msgspec.Struct, kw_only=True):
    job: str = "prune"
    output: str
    dry_run: bool = False
    counted: DatasetSummary | None = None
    base_size: int
    vocab_size: int = 0
    used_tokens: int = 0  # Those of the base that occur in the corpus.
    kept_share: float = 0.0  # Of all their occurrences, those of tokens that were kept.
    seconds: float = 0.0


class RunSummary(msgspec.Struct, kw_only=True):
    job: str = "run"
    output: str
    count: DatasetSummary
    train: TrainingSummary
    tokenize: DatasetSummary | None  # None in a dry run that has no tokenizer yet.
    report: str | None = None
    seconds: float = 0.0


class Verification(msgspec.Struct, kw_only=True):
    job: str = "verify"
    output: str
    ok: bool
    problems: list[str]
    shards: int
    rows: int
    tokens: int
    reencoded_rows: int  # Made again from the inputs that are at hand and unchanged.
    not_reencoded: str | None = None  # Why there are none.

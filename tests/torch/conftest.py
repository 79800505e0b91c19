"""These tests need PyTorch and the trainers that `make test-torch` installs."""

import multiprocessing
import os

import pytest

from tests import training_data as data
from tests.shard_kinds import EXAMPLES, TEMPLATE

collect_ignore_glob = [] if os.environ.get("BEAMTOK_TORCH") else ["test_*.py"]

_PACKED, _CHAT = {"max_length": 48, "pack": "best-fit"}, {"chat": True, "chat_template": TEMPLATE}
_KINDS = {
    "plain": {},
    "padded": {"max_length": 48, "pad": True},
    "packed": _PACKED,
    "packed and padded": _PACKED | {"pad": True},
    "concat": _PACKED | {"pack": "concat"},
    "chats": _CHAT,
    "packed chats": _CHAT | _PACKED | {"max_length": 600},
    "megatron": {"output_format": "megatron"},
}


@pytest.fixture(scope="session", autouse=True)
def quick_processes():
    """Ranks and a loader's workers fork from a server, which can do the slow imports once."""
    multiprocessing.set_forkserver_preload(["tests.torch.ranks", "transformers.trainer"])


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """Return a function that makes a kind of dataset, once."""
    folder = tmp_path_factory.mktemp("shards")
    texts = data.write_records(folder / "in.jsonl", data.texts(203, 12))

    def of_kind(kind):
        out, settings = folder / kind.replace(" ", "-"), _KINDS[kind]
        source = EXAMPLES / "chats.jsonl" if "chat" in settings else texts
        if not out.exists():
            data.tokenize(source, out, data.tokenizer_with(), shard_mb=0.003, **settings)
        return out

    return of_kind

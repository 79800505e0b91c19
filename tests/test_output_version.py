"""Shards are reused for as long as the version stays the same, so other output needs another version.

If this fails because you changed the output on purpose: raise `beamtok.__version__`, add the upgrade
step to CHANGELOG.md, and record the new output with `python -m tests.test_output_version`.
"""

import json
import sys
import tempfile
from pathlib import Path

import pytest
import xxhash

import beamtok
from beamtok import pipelines
from beamtok.dataset.manifest import read_manifest
from beamtok.dataset.reader import read_shard

ROOT = Path(__file__).parent.parent
RECORDED = ROOT / "tests" / "fixtures" / "outputs.json"
TOKENIZERS = ROOT / "tests" / "fixtures" / "tokenizers-v1"
SAMPLE, CHATS = ROOT / "examples" / "sample", ROOT / "examples" / "chats.jsonl"
# Inputs that the sample has none of.
MADE = {
    "a.csv": 'id, text\n1,"Quoted, with a comma."\nid, text\n2,    Indented.\n',
    "a.py": "def one():\n\n    return 1\n",
    "a.txt": "Sie ist das 3. Schiff. It is history.[10] Dr. Rao came\nback. e\u0301 \ufb01\n",
    "a.fasta": ">one\nACGTACNNNNNNacgtacGGA\n>two\nTTTT\n",
    "liked.jsonl": '{"prompt": "Name a river.", "chosen": "The Ganges.", "rejected": "Sand."}',
}
TEXTS = [SAMPLE, "a.csv", "a.py", "a.txt"]
JOBS = {
    "prepare": ("prepare", TEXTS, None, {"splits": {"test": 0.3}}),
    "count": ("count", TEXTS, None, {}),
    **{
        f"run {preset}": ("run", TEXTS, preset, {"vocab_size": 600})
        for preset in ("bytelevel", "lossless", "hindi", "hindi-bytes", "cased")
    },
    "windows": ("run", TEXTS, "lossless", {"vocab_size": 300, "max_length": 32, "stride": 4}),
    "concat": ("bytes", TEXTS, None, {"max_length": 32, "pack": "concat", "shuffle": 1}),
    "best-fit": ("bytes", TEXTS, None, {"max_length": 32, "pack": "best-fit", "pad": True}),
    "megatron": ("wordpiece", TEXTS, None, {"output_format": "megatron"}),
    "unigram": ("unigram", TEXTS, None, {"max_length": 8, "overflow": "truncate"}),
    "dna": ("dna", ["a.fasta"], None, {}),
    "chats": ("cased", [CHATS], None, {"chat": True}),
    "preferences": ("cased", ["liked.jsonl"], None, {"chat": True}),
}


def output_of(name, folder):
    """Hash a job's rows. The bytes of its files also depend on pyarrow's version."""
    job, inputs, preset, settings = JOBS[name]
    for file, content in MADE.items():
        (folder / file).write_text(content, "utf-8")
    inputs, out = [folder / each for each in inputs], folder / name
    if job == "run":
        pipelines.run(inputs, out, beamtok.load_config(preset, **settings), report=False)
        out /= "shards"
    elif job in ("prepare", "count"):
        getattr(pipelines, job)(inputs, out, beamtok.load_config(preset, **settings))
    else:
        pipelines.tokenize(inputs, out, TOKENIZERS / job, **settings)
    shards = read_manifest(str(out)).shards
    rows = [
        (shard.split, batch.to_pylist())
        for number, shard in enumerate(shards)
        for batch in read_shard(str(out), shards[number : number + 2])
    ]
    return xxhash.xxh3_64_hexdigest(json.dumps(rows).encode())


@pytest.mark.parametrize("name", JOBS)
def test_output_changes_only_with_the_version(name, tmp_path):
    recorded = json.loads(RECORDED.read_text())
    assert (beamtok.__version__, output_of(name, tmp_path)) == (recorded["version"], recorded[name])


def test_the_changelog_has_this_version():
    assert f"\n## {beamtok.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")


def record():
    old = json.loads(RECORDED.read_text())
    with tempfile.TemporaryDirectory() as folder:
        new = {name: output_of(name, Path(folder)) for name in JOBS}
    changed = [name for name in new if old.get(name, new[name]) != new[name]]
    if changed and old["version"] == beamtok.__version__:
        sys.exit(f"The output of {', '.join(changed)} has changed. Raise the version first.")
    RECORDED.write_text(json.dumps({"version": beamtok.__version__} | new, indent=1) + "\n")


if __name__ == "__main__":
    record()

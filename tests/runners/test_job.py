import dataclasses

import pytest
from beamtok.pipelines.definition import Corpus, define_job

from beamtok.configs.loading import load_config
from beamtok.dataset.parts import run_task
from beamtok.errors import BeamtokError
from beamtok.readers.plan import Task
from tests.nightly import small_tokenizer


@pytest.fixture
def job(sample, tmp_path):
    config = load_config("lossless")
    corpus = Corpus.find(sample, config, tmp_path)
    return define_job("tokenize", corpus, tmp_path, config, small_tokenizer())


def test_another_version_of_beamtok_reuses_no_work_and_does_none_for_this_launcher(job):
    other = dataclasses.replace(job, version="0.0.0")
    assert other.key != job.key
    with pytest.raises(BeamtokError, match=r"and the launcher 0\.0\.0"):
        run_task(other, Task(()), print)


def test_a_worker_whose_tokenizer_comes_out_differently_refuses_to_encode(job):
    job.send_tokenizer()
    elsewhere = dataclasses.replace(job, tokenizer_fingerprint="the launcher's")
    with pytest.raises(BeamtokError, match="Install the same versions"):
        _ = elsewhere.encoder

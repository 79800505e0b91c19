import huggingface_hub.constants
import huggingface_hub.errors
import pytest

from beamtok import Tokenizer
from beamtok.errors import InputError
from tests.foreign import byte_level_file, sentencepiece_model, write


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Stand in for the Hub. A file that is listed but deleted fails as on a lost connection."""
    files = {
        "tokenizer.json": byte_level_file(),
        "tokenizer_config.json": {"eos_token": "<mask>"},
        "spiece.model": sentencepiece_model(),
        "chat_template.jinja": b"plain",
        "additional_chat_templates/tool_use.jinja": b"tools",
    }
    folder = write(tmp_path / "v2", files)

    def list_files(name, revision):
        if (name, revision) != ("maker/model", "v2"):
            raise OSError("404 Client Error.\nMore lines.")
        return list(files)

    def download(name, file, revision):
        if not (tmp_path / revision / file).exists():
            raise huggingface_hub.errors.LocalEntryNotFoundError("Connection lost.")
        return tmp_path / revision / file

    monkeypatch.setattr(huggingface_hub, "is_offline_mode", lambda: False)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", list_files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return folder


def test_a_revision_is_an_option_or_follows_the_name(repository):
    expected = Tokenizer.load(repository).files
    assert b"tool_use" in expected["tokenizer_config.json"]
    assert Tokenizer.load("maker/model@v2").files == expected
    assert Tokenizer.load("maker/model", revision="v2").files == expected


@pytest.mark.parametrize("file", ["tokenizer.json", "tokenizer_config.json"])
def test_a_failed_download_is_not_a_missing_file(repository, file):
    (repository / file).unlink()
    with pytest.raises(InputError, match=rf"downloading its {file} failed \(Connection lost\)"):
        Tokenizer.load("maker/model@v2")


def test_a_wrong_name_gets_a_reason_and_a_remedy(repository):
    with pytest.raises(InputError, match=r"maker/modle.*\(404 Client Error\)\. Check the name"):
        Tokenizer.load("maker/modle")


def test_a_mistyped_path_is_not_looked_up(repository, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "maker").mkdir()
    with pytest.raises(InputError, match=r"no such file or folder\.$"):
        Tokenizer.load("maker/model@v2")


def test_offline_mode_reads_the_cache(tmp_path, monkeypatch):
    cached = write(tmp_path / "models--maker--model", {})
    write(cached / "refs", {"main": b"abc"})
    files = {"tokenizer.json": byte_level_file(), "additional_chat_templates/rag.jinja": b"rag"}
    write(write(cached / "snapshots", {}) / "abc", files)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    assert Tokenizer.load("maker/model").vocab_size == 700
    assert b"rag" in Tokenizer.load("maker/model").files["tokenizer_config.json"]
    with pytest.raises(InputError, match="HF_HUB_OFFLINE"):
        Tokenizer.load("maker/other")

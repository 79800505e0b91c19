"""The files of a model, in a folder or in a repository on Hugging Face."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

from beamtok import storage
from beamtok.errors import InputError

_USUAL_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.json")


@dataclasses.dataclass(frozen=True)
class Fetch:
    """Reads a file by its name in the folder. None means that there is none."""

    read: Callable[[str], bytes | None]
    list_files: Callable[[str], list[str]] = lambda _: []  # The names of a subfolder's files.

    def __call__(self, name: str) -> bytes | None:
        return self.read(name)


def in_folder(path: str) -> Fetch:
    def list_files(subfolder: str) -> list[str]:
        files = storage.store_for(path).walk(storage.join(path, subfolder))
        return [file.path.removeprefix(storage.join(path, "")) for file in files]

    return Fetch(lambda name: storage.read(storage.join(path, name)), list_files)


def in_repository(name: str, revision: str | None) -> Fetch:
    """A file is missing if the listing lacks it, or offline the cache; never if a download fails."""
    try:
        import huggingface_hub as hub
    except ImportError as error:
        raise InputError(
            "there is no such file or folder. For Hugging Face names, install beamtok's extra [hf]"
        ) from error

    def download(file: str) -> bytes | None:
        if file not in listing:
            return None
        with _explaining(f"downloading its {file} failed", "Try again"):
            return Path(hub.hf_hub_download(name, file, revision=revision)).read_bytes()

    if hub.is_offline_mode():
        cached = (
            hub.try_to_load_from_cache(name, file, revision=revision) for file in _USUAL_FILES
        )
        if not (path := next((path for path in cached if isinstance(path, str)), None)):
            raise InputError(
                "there is no such file or folder, and no earlier download. Unset HF_HUB_OFFLINE"
            )
        return in_folder(str(Path(path).parent))
    with _explaining(
        "there is no such file or folder, and looking it up on Hugging Face failed",
        "Check the name and revision, run `hf auth login` for a private or gated model, or set "
        "HF_HUB_OFFLINE=1 to use an earlier download",
    ):
        listing = hub.list_repo_files(name, revision=revision)
    return Fetch(
        download, lambda folder: [file for file in listing if file.startswith(f"{folder}/")]
    )


@contextlib.contextmanager
def _explaining(problem: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Some are its HTTP client's, which changes between versions.
        reason = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"{problem} ({reason or type(error).__name__}). {remedy}") from error

"""The files of a repository on Hugging Face."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from beamtok.errors import InputError

Fetch = Callable[[str], bytes | None]  # Reads a file by name. None means that there is none.
_USUAL_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.json")


def in_repository(name: str, revision: str | None) -> Fetch:
    """A file is missing if the listing lacks it, or offline the cache; never if a download fails."""
    try:
        import huggingface_hub as hub
    except ImportError as error:
        raise InputError(
            "there is no such file or folder. For Hugging Face names, install beamtok's extra [hf]"
        ) from error

    def from_cache(file: str) -> bytes | None:
        path = hub.try_to_load_from_cache(name, file, revision=revision)
        return Path(path).read_bytes() if isinstance(path, str) else None

    def download(file: str) -> bytes | None:
        if file not in listing:
            return None
        with _explaining(f"downloading its {file} failed", "Try again"):
            return Path(hub.hf_hub_download(name, file, revision=revision)).read_bytes()

    if hub.is_offline_mode():
        if not any(map(from_cache, _USUAL_FILES)):
            raise InputError(
                "there is no such file or folder, and no earlier download. Unset HF_HUB_OFFLINE"
            )
        return from_cache
    with _explaining(
        "there is no such file or folder, and looking it up on Hugging Face failed",
        "Check the name and revision, run `hf auth login` for a private or gated model, or set "
        "HF_HUB_OFFLINE=1 to use an earlier download",
    ):
        listing = hub.list_repo_files(name, revision=revision)
    return download


@contextlib.contextmanager
def _explaining(problem: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Some are its HTTP client's, which changes between versions.
        reason = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"{problem} ({reason or type(error).__name__}). {remedy}") from error

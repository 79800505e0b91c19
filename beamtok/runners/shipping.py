"""Packing the installed beamtok as a wheel, for workers that start from Beam's stock image."""

import base64
import hashlib
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import beamtok

_WORKER_EXTRAS = ("", "hf", "s3", "gcs")
_WHEEL = "Wheel-Version: 1.0\nGenerator: beamtok\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def build_wheel(folder: Path) -> Path:
    """Write a wheel of the code that is running, which requires this machine's very versions."""
    package, name = Path(beamtok.__file__).parent, f"beamtok-{beamtok.__version__}"
    files = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    headers = ["Metadata-Version: 2.1", "Name: beamtok", f"Version: {beamtok.__version__}"]
    headers += [f"Requires-Dist: {pin}" for pin in pinned_requirements()]
    files[f"{name}.dist-info/METADATA"] = "".join(f"{line}\n" for line in headers).encode()
    files[f"{name}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{name}.dist-info/RECORD"
    files[record] = "".join([*map(_record_line, files, files.values()), f"{record},,\n"]).encode()
    wheel = folder / f"{name}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, content in files.items():
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)
    return wheel


def pinned_requirements() -> list[str]:
    """Pin beamtok's dependencies, and those of the extras that are installed."""
    installed = {canonicalize_name(each.name or "") for each in metadata.distributions()}
    needed = {
        canonicalize_name(requirement.name)
        for requirement in map(Requirement, metadata.requires("beamtok") or ())
        for extra in _WORKER_EXTRAS
        if not requirement.marker or requirement.marker.evaluate({"extra": extra})
    }
    return [f"{name}=={metadata.version(name)}" for name in sorted(needed & installed)]


def _record_line(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{path},sha256={digest},{len(content)}\n"

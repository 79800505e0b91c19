"""Copying folders to a store, and comparing what jobs wrote in different places."""

import json

from beamtok import storage
from beamtok.layout import REPORT_NAMES


def upload(folder, url):
    for path in folder.iterdir():
        storage.write(f"{url}/{path.name}", path.read_bytes())
    return url


def contents(folder):
    """Return each file's bytes, and each manifest without the places of the inputs."""
    files = {}
    for file in storage.store_for(str(folder)).walk(str(folder)):
        name, content = file.path.removeprefix(f"{folder}/"), storage.read(file.path)
        if name.endswith("_manifest.json"):
            content = json.loads(content)
            content["inputs"] = [(each["source"], each["digests"]) for each in content["inputs"]]
        if not name.endswith((".beamtok-lock", *REPORT_NAMES)):  # A report knows its manifests.
            files[name] = content
    assert files
    return files

"""A virtual environment for each peer, since their requirements conflict."""

import subprocess
import sys
import venv
from pathlib import Path

REQUIREMENTS = {
    "gigabpe": ["gigabpe==0.1.0"],
    "gigatoken": ["gigatoken==0.10.0", "pyarrow==26.0.1", "tiktoken==0.14.0"],
    "tokenizers-1": ["tokenizers==1.0.1", "numpy", "pyarrow==26.0.1"],
    "tokenizers-0": [
        "tokenizers==0.23.3",
        "sentencex==1.0.32",
        "pyarrow==26.0.1",
        "numpy",
        "sentencepiece",
    ],
    "transformers": ["transformers==5.27.1", "jinja2", "pyarrow==26.0.1"],
    "mistral": ["transformers==5.27.1", "mistral-common==1.13.2", "sentencepiece", "protobuf"],
    "datatrove": ["datatrove==0.10.1", "tokenizers==0.23.3", "orjson", "regex"],
}


def python_for(name: str, work: Path) -> Path:
    """Return a peer's interpreter, having installed the peer. "beamtok" is this interpreter."""
    if name == "beamtok":
        return Path(sys.executable)
    folder = work / "venvs" / name
    python, receipt = folder / "bin" / "python", folder / "requirements.txt"
    wanted = "\n".join(REQUIREMENTS[name])
    if not receipt.exists() or receipt.read_text() != wanted:
        venv.create(folder, clear=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS[name]], check=True)
        receipt.write_text(wanted)
    return python

"""Save Mistral 7B's tokenizer as a tokenizer.json, from the `.model` in Mistral's own package."""

import shutil
import sys
from importlib import resources

import transformers

folder = sys.argv[1]
shutil.copy(
    resources.files("mistral_common") / "data/tokenizer.model.v1", f"{folder}/tokenizer.model"
)
transformers.LlamaTokenizer.from_pretrained(folder, legacy=False).save_pretrained(folder)

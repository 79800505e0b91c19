"""The names of the files and folders that beamtok writes."""

# In the output of a job.
MANIFEST, CARD, DATA = "_manifest.json", "README.md", "data"
REJECTS, SPILLS, SURVEYS, TOKENIZER_COPY = "_rejects", "_spills", "_surveys", "_tokenizer"
RESERVED = (MANIFEST, CARD, DATA, REJECTS, SPILLS, SURVEYS, TOKENIZER_COPY)
WORK_FOLDER, JOURNAL = "_beamtok", "journal.json"

# In the output of `run`.
COUNTS, TOKENIZER, SHARDS = "counts", "tokenizer", "shards"
REPORT_NAMES = ("report.html", "report.json")

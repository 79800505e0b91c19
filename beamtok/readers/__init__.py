"""From paths to batches of documents. Never imports Beam.

`listing/` finds the files, `plan` divides them into tasks, and `read` reads one with `formats/`.
"""

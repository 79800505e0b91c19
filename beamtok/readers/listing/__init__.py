"""From INPUT arguments to the files of a corpus."""

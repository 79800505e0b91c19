"""Tokenizer files. A new format is recognized in `resolving`, or written in `export`."""

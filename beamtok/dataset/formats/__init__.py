"""The files of a dataset. A new output format is a `Writer`, picked in `dataset/shards.py`."""

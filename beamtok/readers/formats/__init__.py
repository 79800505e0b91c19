"""One reader for each input format. A new one is listed in `readers/read.py`."""

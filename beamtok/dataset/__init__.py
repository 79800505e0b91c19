"""An output folder: its files, its manifest, and publishing them safely. Never imports Beam."""

"""From paths to batches of documents. Never imports Beam."""

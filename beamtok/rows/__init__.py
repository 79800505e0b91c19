"""From batches of documents to the rows of a dataset. Never imports Beam."""

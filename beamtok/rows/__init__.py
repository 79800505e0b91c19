"""From batches of documents to the rows of a dataset. `maker` runs the steps. Never imports Beam."""

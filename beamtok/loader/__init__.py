"""From a published dataset to a trainer: the order of an epoch, batches, and merged files."""

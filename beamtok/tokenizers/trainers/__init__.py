"""Learning a model from word counts. `training` picks the trainer."""

"""Learning a model from word counts. A new kind gets a module here, and a branch in `trainer`."""

"""The Tokenizer, its parts, the merge learner and the file formats. Never imports Beam."""

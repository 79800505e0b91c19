"""The `Tokenizer` and its stages. Never imports Beam.

Text passes through `added_tokens`, `normalizer`, `pre_tokenizer`, one of `models/`, `truncation` and
`post_processor`. `trainers/` learns models, and `formats/` loads and saves them.
"""

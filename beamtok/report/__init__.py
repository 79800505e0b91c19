"""A report on tokenizers: a sample of the corpus, the figures, and the page that shows them."""

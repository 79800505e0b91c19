"""Word counts: counting, summing, saved counts, mixing, and learning a tokenizer from them."""

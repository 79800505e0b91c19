"""The pre-tokenizer's regular expressions: parsing them, and compiling them into automata."""

"""Split patterns: parsing them, and compiling them into automata."""

"""Reading and writing tokenizers, in our own folder format and in other tools' formats."""

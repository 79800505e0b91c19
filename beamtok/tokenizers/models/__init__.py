"""The models that turn words into ids. A new one implements `engine.Engine`."""

"""The models that turn words into ids. A new one subclasses `Engine`; `formats.folder` builds it."""

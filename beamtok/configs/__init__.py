"""The typed settings, and the presets that fill them in."""

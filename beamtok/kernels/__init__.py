"""Numba loops: arrays in, arrays out, without the GIL. Nothing else imports Numba."""

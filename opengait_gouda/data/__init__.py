"""Sequences of silhouettes: finding them, reading them safely, and generating them."""

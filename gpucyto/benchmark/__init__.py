"""Timing the backends and whichever peers are installed, and checking that their answers agree."""

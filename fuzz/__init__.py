"""Harnesses for the parsers. ``python -m fuzz`` drives them with atheris, and the tests without it."""

"""``python -m punchcard``."""

from .cli import main

main()

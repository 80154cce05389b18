"""``punchcard demo``."""


def demo() -> None:
    """Play a short scripted story, and show what each step does. Needs no model and no download."""
    # rich is slow to import, and no other command should wait for it.
    from .demo_story import play

    play()

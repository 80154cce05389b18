"""The programs that Punchcard is compared with."""

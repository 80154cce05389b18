"""Plays random stories through every public write, and checks each output against a naive model."""

"""Builds the prompt for each turn of a long LLM roleplay."""

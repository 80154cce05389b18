"""Tools for preset authors: explain, lint, test and diff. They return data, and print nothing."""

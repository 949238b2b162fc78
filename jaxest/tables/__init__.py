"""Labelled results, and their layout as text and HTML."""

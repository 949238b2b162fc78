"""Models, their parameters and their data."""

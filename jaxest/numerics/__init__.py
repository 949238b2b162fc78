"""Special functions and small-matrix algebra, with no statistics in them."""

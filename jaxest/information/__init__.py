"""Score, Fisher information, bounds, the model check and exponential-family structure."""

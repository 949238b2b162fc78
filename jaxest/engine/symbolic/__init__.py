"""The fast path: one row's log-likelihood as a graph of scalars, simplified and differentiated."""

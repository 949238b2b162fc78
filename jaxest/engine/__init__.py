"""From a likelihood to fast derivatives, and running any function over many datasets."""

"""Labelled results, and their layout as text and HTML."""

from jaxest.tables.matrix import Matrix
from jaxest.tables.names import Names, list_names, suggest
from jaxest.tables.summary import Summary, Table, format_number

__all__ = ["Matrix", "Names", "Summary", "Table", "format_number", "list_names", "suggest"]

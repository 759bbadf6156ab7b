"""CSV and TSV, as people and spreadsheets save them. Where a cell could mean two things, it is not guessed."""

from teamwatch.readers.table.flight_columns import flight_header
from teamwatch.readers.table.header import looks_like_table
from teamwatch.readers.table.reader import read_table

__all__ = ["flight_header", "looks_like_table", "read_table"]

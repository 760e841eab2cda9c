"""File plumbing that knows no format of the field: text, tables, compression and whole folders."""

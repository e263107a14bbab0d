"""Arrow schemas of the summary tables, whether computed or read from an old summary file."""

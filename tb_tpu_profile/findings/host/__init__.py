"""What a host was doing while its device had no work. The rules read the summaries of this."""

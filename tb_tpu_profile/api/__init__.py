"""Runs, views and SQL, as the tab, the command line and Python all use them."""

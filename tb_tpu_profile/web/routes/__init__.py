"""The routes. They run in the worker process; `table.py` lists them."""

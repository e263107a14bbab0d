"""The TensorBoard plugin: loader, worker process and routes."""

"""The files of TensorFlow's Tensor Tracer. The analysis pairs reports with their values."""

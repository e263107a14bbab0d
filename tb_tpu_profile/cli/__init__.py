"""The tb-tpu-profile command."""

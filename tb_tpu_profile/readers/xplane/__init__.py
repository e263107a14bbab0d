"""XSpace files (`*.xplane.pb`), whose layout is in `protos/xplane.proto`."""

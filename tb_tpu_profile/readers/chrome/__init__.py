"""Chrome trace JSON, from any producer."""

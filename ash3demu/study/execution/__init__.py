"""Running cases, on this machine or on a cluster."""

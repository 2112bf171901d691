"""Wind files from any provider, read as checked profiles."""

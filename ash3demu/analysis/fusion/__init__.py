"""A model's field, corrected by measurements. See docs/fuse.md."""

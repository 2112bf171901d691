"""The eruption that left a measured deposit. See docs/invert.md."""

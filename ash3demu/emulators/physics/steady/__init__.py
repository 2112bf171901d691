"""The total deposit under a steady wind, without stepping through time. See docs/physics.md."""

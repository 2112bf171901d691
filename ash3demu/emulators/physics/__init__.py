"""The `physics` method: each class's steady solution, corrected by GPs. See docs/physics.md."""

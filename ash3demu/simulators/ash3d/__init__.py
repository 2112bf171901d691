"""The real Ash3d: write its inputs, launch it, read its deposit and check it."""

"""What to run: the config, the scenarios that it gives, and the cases that they need."""

"""What the user asked for, checked: the config, the files that it names, and its scenarios."""

"""Where an analysis gets its deposits: from an emulator, a simulator or stored runs."""

"""Operating-system services: private files, the data directory, TLS, memory and systemd."""

"""The application: wiring, lifecycle, the command table, and maintenance of the data directory."""

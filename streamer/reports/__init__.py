"""The history as people read it: timelines, alert logs and printable pages."""

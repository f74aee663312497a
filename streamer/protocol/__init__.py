"""Messages, requests, their JSON encoding, the fault registry and the text catalogue."""

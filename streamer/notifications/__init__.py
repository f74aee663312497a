"""Outgoing notifications to contacts, the webhook and the heartbeat URL. Start at `service`."""

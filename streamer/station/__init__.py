"""The MQTT backend: the beds of remote monitors, as they are published to a broker."""

"""The broker connection, and a monitor's side of MQTT: publishing, history and Home Assistant."""

"""The state machines of one bed. Methods return their messages, and use no threads or sockets."""

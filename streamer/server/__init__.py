"""The HTTP and WebSocket server: routes, authentication, client sockets and audio ingest."""

"""The daemon's sockets: the messages, the server and the client."""

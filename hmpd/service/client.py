"""The public names for asking a running daemon. The code is in `hmpd.service.api.client`."""

from hmpd.service.api.client import NoDaemon, ask, follow

__all__ = ["NoDaemon", "ask", "follow"]

"""Taking a port, or saying in one line why that cannot be done."""

import socket

from gub_pipeline.errors import UserError


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise UserError(f"Cannot listen: {error.strerror}. Try another --port.") from None

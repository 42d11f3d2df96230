"""A read-only WSGI server for browsers on this machine."""

import json
import sys
from collections.abc import Iterable
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from tuner.errors import Option, TuneError

HOST = "127.0.0.1"


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    # On Windows, SO_REUSEADDR lets a second server bind a port that is in use.
    allow_reuse_address = sys.platform != "win32"


class _SilentRequestHandler(WSGIRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def create_server(application: WSGIApplication, port: int) -> Server:
    """Bind to `port` on loopback. Port 0 selects a free one."""
    try:
        server = Server((HOST, port), _SilentRequestHandler)
    except (OSError, OverflowError) as error:
        raise TuneError(
            t"cannot listen on port {port}: {getattr(error, 'strerror', error)}. If a dashboard "
            t"is running there, use it; else give another {Option('port')}, or "
            t"{Option('port', 0)} for any free one."
        ) from error

    def handle_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if reason := _get_rejection_reason(environ):
            start_response("403 Forbidden", [("Content-Type", "application/json")])
            return [json.dumps({"reason": reason}).encode()]
        return application(environ, start_response)

    server.set_app(handle_request)
    return server


def _get_rejection_reason(environ: WSGIEnvironment) -> str | None:
    # The Host check prevents DNS rebinding. Any port is allowed, as an SSH tunnel may change it.
    host = environ.get("HTTP_HOST", "").lower()
    name, _, port = host.partition(":")
    if name not in (HOST, "localhost") or not (port or "0").isdigit():
        return f"The Host header must be {HOST} or localhost."
    if environ.get("HTTP_ORIGIN", f"http://{host}") != f"http://{host}":
        return "This dashboard rejects cross-origin requests."
    if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
        return "This dashboard is read-only: it cannot change or delete a study."
    return None

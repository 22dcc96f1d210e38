"""`afa serve`: a saved policy as a web page and a JSON service."""

import argparse

from afa.core.errors import InputError
from pipeline.serving.arguments import add_policy_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_policy_arguments(parser)
    parser.add_argument("--port", type=int, default=8000, help="0 for any free one (default: 8000)")
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default: this machine only)"
    )


def run(arguments: argparse.Namespace) -> None:
    import ipaddress
    import socket
    import sys

    from pipeline.serving.messages import load_identified
    from pipeline.serving.web import create_app, create_server

    policy, identity = load_identified(arguments.policy, arguments.trust)
    host, port = arguments.host, arguments.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error}; choose another --host or --port"
        ) from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = listener.getsockname()[:2]
        is_local = ipaddress.ip_address(address).is_loopback
        name = f"[{address}]" if family == socket.AF_INET6 else address
        hosts = ["localhost", name] if is_local else ["*"]
        app = create_app(
            policy, identity, arguments.budget, arguments.confidence, hosts, width=arguments.width
        )
        if not is_local:
            print("Warning: other machines can connect, with no login or TLS.", file=sys.stderr)
        print(f"Serving http://{name}:{port}  (policy {identity.id}; Ctrl-C stops it)", flush=True)
        create_server(app).run([listener])

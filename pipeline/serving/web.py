"""The HTTP server: the service's routes, the page, and what is done around every request."""

import asyncio
import gc
import ipaddress
import logging
import socket
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ValidationError
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from afa.core.errors import InputError
from afa.policy import method_of
from afa.reading.cells.spelling import listing, quote
from pipeline.serving.clients import Clients
from pipeline.serving.fhir import IncompleteError
from pipeline.serving.hooks import SERVICE_ID, FeedbackRequest, HookRequest, Hooks
from pipeline.serving.messages import (
    MAX_REQUEST_BYTES,
    Answer,
    BatchAnswer,
    BatchRequest,
    CaseAnswer,
    CaseRequest,
    Description,
    Health,
    Identity,
    Refusal,
)
from pipeline.serving.model_description import invented_case
from pipeline.serving.service import OtherPolicyError, Service

PAGE_FOLDER = Path(__file__).parent / "page"
POLICY_HEADER = "Afa-Policy"
CDS_HOOKS, HOOK_ROUTE = "the CDS Hooks specification", f"/cds-services/{SERVICE_ID}"
MAX_HOOK_BYTES = 8 * 1024**2  # a record system takes some kilobytes for each resource
CLIENT_SECONDS = 15.0  # to send a whole request, and again to take its answer
CLOSING_SECONDS = 2.0  # the same, once the server has been told to stop
SUMMARY = (
    "A saved afa policy. The server keeps no case: send the whole case each time. `GET /policy` "
    f"lists the columns, with their units. Every answer has the policy's id in `{POLICY_HEADER}`."
)
HEADERS = {
    "Cache-Control": "no-store",  # answers hold a patient's risk
    "Content-Security-Policy": "default-src 'self'; img-src data:; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
}

logger = logging.getLogger(__name__)
Body = TypeVar("Body", bound=BaseModel)


def serve(
    service: Service, host: str, port: int, clients: Clients | None, window: float | None
) -> None:
    hooks = Hooks(service, window)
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
        hosts = ["localhost", name, *([str(urlsplit(clients.url).hostname)] if clients else [])]
        app = create_app(service, hosts if is_local else ["*"], clients, hooks)
        if not is_local:
            lacks = "TLS" if clients else "login or TLS"
            print(f"Warning: other machines can connect, with no {lacks}.", file=sys.stderr)
        if hooks.unfit and (clients or service.log or window or hooks.reader.codes):
            print(f"Note: {hooks.unfit}.", file=sys.stderr)
        policy = service.identity.id
        print(f"Serving http://{name}:{port}  (policy {policy}; Ctrl-C stops it)", flush=True)
        gc.freeze()  # or a collection walks through all that was imported, and delays an answer
        create_server(app).run([listener])


def create_app(
    service: Service,
    hosts: Sequence[str],
    clients: Clients | None = None,
    hooks: Hooks | None = None,
) -> FastAPI:
    """`hosts` are the names that it answers to."""
    identity, description = service.identity, service.describe()
    schema = method_of(service.policy).schema
    app = FastAPI(
        title="afa",
        version=identity.afa,
        description=SUMMARY,
        docs_url=None,  # FastAPI's own documentation pages load scripts from the internet
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_middleware(_Gate, service=service, clients=clients)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    app.add_middleware(_Envelope, identity=identity)

    @app.exception_handler(InputError)
    async def refuse(request: Request, error: InputError) -> JSONResponse:
        status = {OtherPolicyError: 409, IncompleteError: 412}.get(type(error), 422)
        return _refusal(identity, status, str(error))

    async def silently(record: Callable[[Any], object], request: BaseModel) -> Any:
        await run_in_threadpool(record, request)
        return JSONResponse(Answer(policy=identity).model_dump(), 202)

    @app.get("/health")
    async def health() -> Health:
        """The policy is loaded, and the server answers."""
        return Health(policy=identity, status="ok")

    @app.get("/policy", response_model_exclude_unset=True)
    async def describe() -> Description:
        """The policy's classes, limits, features, prices and columns."""
        return description

    @app.post("/next", **_posted(CaseRequest, {"known": {}, "budget": description.budget}))
    async def advance(request: Request) -> CaseAnswer:
        """What to order next for one case, or its decision, and why."""
        case = await _parse(request, CaseRequest)
        if service.silent:
            return await silently(service.record_case, case)
        return await run_in_threadpool(service.advance, case)

    if image := schema.image:
        example: object = [[[0] * image.channels] * image.width] * image.height
    else:
        example = invented_case(schema)

    @app.post("/batch", **_posted(BatchRequest, {"cases": [example]}))
    async def decide(request: Request) -> BatchAnswer:
        """Decide cases whose values are all at hand. The policy sees only what it buys."""
        batch = await _parse(request, BatchRequest)
        if service.silent:
            return await silently(service.decide, batch)
        return await run_in_threadpool(service.decide, batch)

    _add_hooks(app, hooks or Hooks(service, window=None), identity)
    if not service.silent:
        app.mount("/", StaticFiles(directory=PAGE_FOLDER, html=True))
    return app


def _add_hooks(app: FastAPI, hooks: Hooks, identity: Identity) -> None:
    """CDS Hooks has its own specification, so OpenAPI leaves these routes out."""

    @app.get("/cds-services", include_in_schema=False)
    async def discover() -> JSONResponse:
        return JSONResponse(hooks.discover())

    @app.post(HOOK_ROUTE, include_in_schema=False)
    async def call(request: Request) -> JSONResponse:
        if hooks.unfit:
            return _refusal(identity, 404, hooks.unfit)
        hook = await _parse(request, HookRequest, CDS_HOOKS)
        return JSONResponse(await run_in_threadpool(hooks.answer, hook))

    @app.post(f"{HOOK_ROUTE}/feedback", include_in_schema=False)
    async def take_feedback(request: Request) -> JSONResponse:
        feedback = await _parse(request, FeedbackRequest, CDS_HOOKS)
        await run_in_threadpool(hooks.take_feedback, feedback)
        return JSONResponse({})


async def _parse(request: Request, kind: type[Body], guide: str = "/openapi.json") -> Body:
    try:
        return kind.model_validate_json(await request.body())
    except ValidationError as error:
        first = error.errors()[0]
        path = first["loc"] if guide == CDS_HOOKS else first["loc"][:1]
        where = ".".join(map(quote, path)) or "the request"
        raise InputError(
            f"{where}: {first['msg']}. Send a JSON object with keys from "
            f"{listing(kind.model_fields)}; {guide} describes them"
        ) from error


def _posted(kind: type[BaseModel], example: dict[str, Any]) -> dict[str, Any]:
    """A route's arguments, for a body that it parses itself so as to need no content type."""
    body = {"schema": kind.model_json_schema(), "example": example}
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": {"application/json": body}}},
        "responses": {
            202: {"model": Answer, "description": "With `--silent`: logged, and no advice"},
            409: {"model": Refusal, "description": "`policy_id` names another policy"},
            413: {"description": f"The request is over {MAX_REQUEST_BYTES >> 20} MiB"},
            422: {"model": Refusal, "description": "Bad input, such as an impossible value"},
        },
        "response_model_exclude_unset": True,
    }


def _refusal(identity: Identity, status: int, error: str) -> JSONResponse:
    return JSONResponse(Refusal(policy=identity, error=error).model_dump(), status)


class _Gate:
    """Turns a caller away before its request is read."""

    def __init__(self, app: ASGIApp, service: Service, clients: Clients | None) -> None:
        self._app, self._service, self._clients = app, service, clients

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        most = MAX_HOOK_BYTES if scope["path"] == HOOK_ROUTE else MAX_REQUEST_BYTES
        answer: ASGIApp = RequestBodyLimitMiddleware(self._app, most)
        service, origin = self._service, (headers := Headers(scope=scope)).get("origin")
        if self._clients and scope["path"] != "/health":
            if not self._clients.admit(headers.get("authorization", ""), scope["path"]):
                answer = refusal = _refusal(service.identity, 401, "the token is missing or bad")
                refusal.headers["WWW-Authenticate"] = "Bearer"
        elif service.log and origin and origin.partition("://")[2] != headers.get("host"):
            # A browser lets any site post here, though not read the answer.
            answer = _refusal(service.identity, 403, "another site's page may not write to the log")
        if service.silent and scope["path"] == "/":
            answer = _refusal(service.identity, 403, "this is a silent pilot, which has no page")
        await answer(scope, receive, send)


class _Envelope:
    """Stamps every response with the policy's id and the browser's rules, and logs failures."""

    def __init__(self, app: ASGIApp, identity: Identity) -> None:
        self._app, self._identity = app, identity

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def stamp(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                MutableHeaders(scope=message).update(HEADERS | {POLICY_HEADER: self._identity.id})
            await send(message)

        try:
            await self._app(scope, receive, stamp)
        except ClientDisconnect:
            pass  # nobody is left to answer, and nothing has failed here
        except Exception as error:
            # The server would log the error's message and its causes, which can quote a value.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.error("A request failed with %s, at:\n%s", type(error).__name__, frames)
            if scope["type"] == "http" and not started:
                failure = _refusal(self._identity, 500, "the server failed; its log says where")
                await failure(scope, receive, stamp)


def create_server(app: ASGIApp) -> uvicorn.Server:
    # No access log: a client might put a patient's values in an address.
    config = uvicorn.Config(
        app, http=_TimedConnection, ws="none", lifespan="off", log_level="warning", access_log=False
    )
    return uvicorn.Server(config)


class _TimedConnection(H11Protocol):
    """Drops a client that is too slow to send or to read. uvicorn times only an idle one.

    The clock stands still from the end of a request until its answer is ready.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._seconds, self._drop = CLIENT_SECONDS, transport.abort
        self._timer = asyncio.get_running_loop().call_later(self._seconds, self._drop)
        self._untimed, self.app = self.app, self._timed

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        self._seconds = CLOSING_SECONDS
        if not self._timer.cancelled():
            self._restart_clock()
        super().shutdown()

    def _restart_clock(self) -> None:
        self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(self._seconds, self._drop)

    async def _timed(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = False

        async def timed_receive() -> Message:
            message = await receive()
            if not (answering or message.get("more_body")):
                self._timer.cancel()
            return message

        async def timed_send(message: Message) -> None:
            nonlocal answering
            if not answering:
                answering = True
                self._restart_clock()
            await send(message)

        await self._untimed(scope, timed_receive, timed_send)

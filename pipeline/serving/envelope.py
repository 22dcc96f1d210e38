"""What is done around every request: the policy's id, the browser's rules, and the log."""

import logging
import traceback

from starlette.datastructures import MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipeline.serving.identity import Identity
from pipeline.serving.messages import Refusal

POLICY_HEADER = "Afa-Policy"
HEADERS = {
    "Cache-Control": "no-store",  # answers hold a patient's risk
    "Content-Security-Policy": "default-src 'self'; img-src data:; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
}

logger = logging.getLogger(__name__)


def refusal(identity: Identity, status: int, error: str) -> JSONResponse:
    return JSONResponse(Refusal(policy=identity, error=error).model_dump(), status)


class Envelope:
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
        except Exception as error:
            # The server would log the error's message and its causes, which can quote a value.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.error("A request failed with %s, at:\n%s", type(error).__name__, frames)
            if scope["type"] == "http" and not started:
                failure = refusal(self._identity, 500, "the server failed; its log says where")
                await failure(scope, receive, stamp)

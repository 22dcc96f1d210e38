"""The routes of the service, and the page."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ValidationError
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from afa.core.errors import InputError
from afa.policy import Policy, limited
from afa.reading.tables.spelling import listing, quote
from pipeline.serving.envelope import Envelope, refusal
from pipeline.serving.identity import Identity
from pipeline.serving.messages import (
    MAX_REQUEST_BYTES,
    BatchAnswer,
    BatchRequest,
    CaseAnswer,
    CaseRequest,
    Description,
    Health,
)
from pipeline.serving.model_description import invented_case
from pipeline.serving.openapi import SUMMARY, posted
from pipeline.serving.service import OtherPolicyError, Service

PAGE_FOLDER = Path(__file__).parent / "page"

Body = TypeVar("Body", bound=BaseModel)


def create_app(
    policy: Policy,
    identity: Identity,
    budget: float | None,
    confidence: float | None,
    hosts: Sequence[str],
) -> FastAPI:
    """`budget` and `confidence` serve requests that give none. `hosts` are the names it serves."""
    method, budget = limited(policy, budget, confidence)
    service = Service(Policy(method, policy.name), identity, budget)
    description = service.describe()
    app = FastAPI(
        title="afa",
        version=identity.afa,
        description=SUMMARY,
        docs_url=None,  # FastAPI's own documentation pages load scripts from the internet
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_REQUEST_BYTES)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    app.add_middleware(Envelope, identity=identity)

    @app.exception_handler(InputError)
    async def refuse(request: Request, error: InputError) -> JSONResponse:
        return refusal(identity, 409 if isinstance(error, OtherPolicyError) else 422, str(error))

    @app.get("/health")
    async def health() -> Health:
        """The policy is loaded, and the server answers."""
        return Health(policy=identity, status="ok")

    @app.get("/policy", response_model_exclude_unset=True)
    async def describe() -> Description:
        """The policy's classes, limits, features, prices and columns."""
        return description

    @app.post("/next", **posted(CaseRequest, {"known": {}, "budget": budget}))
    async def advance(request: Request) -> CaseAnswer:
        """What to order next for one case, or its decision, and why."""
        return await run_in_threadpool(service.advance, await _parse(request, CaseRequest))

    if image := method.schema.image:
        example: object = [[[0] * image.channels] * image.width] * image.height
    else:
        example = invented_case(method.schema)

    @app.post("/batch", **posted(BatchRequest, {"cases": [example]}))
    async def decide(request: Request) -> BatchAnswer:
        """Decide cases whose values are all at hand. The policy sees only what it buys."""
        return await run_in_threadpool(service.decide, await _parse(request, BatchRequest))

    app.mount("/", StaticFiles(directory=PAGE_FOLDER, html=True))
    return app


async def _parse(request: Request, kind: type[Body]) -> Body:
    try:
        return kind.model_validate_json(await request.body())
    except ValidationError as error:
        first = error.errors()[0]
        where = quote(first["loc"][0]) if first["loc"] else "the request"
        raise InputError(
            f"{where}: {first['msg']}. Send a JSON object with keys from "
            f"{listing(kind.model_fields)}; /openapi.json describes them"
        ) from error

"""The JSON routes and the page. The server keeps nothing: each request carries its whole case."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from afa.core.errors import InputError
from afa.policy import Policy, limited, method_of
from afa.reading.tables.spelling import quote
from afa.running.forms import form_of
from afa.running.limits import broken_promise

MAX_REQUEST_BYTES = 2 * 1024**2
PAGE_FOLDER = Path(__file__).parent / "page"
REQUEST_FORM = '{"known": {"column": value, ...}, "budget": number, "confidence": number}'


class CaseRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    known: dict[str, Any] | list[dict[str, Any]] = {}  # a list gives the order of observation
    budget: float | None = None
    confidence: float | None = None


def create_app(
    policy: Policy, budget: float | None, confidence: float | None, hosts: Sequence[str]
) -> FastAPI:
    """`budget` and `confidence` serve requests that give none. `hosts` are the names it serves."""
    method, budget = limited(policy, budget, confidence)
    policy = Policy(method, policy.name)
    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(openapi_url=None)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_REQUEST_BYTES)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)

    @app.get("/policy")
    def describe() -> JSONResponse:
        return JSONResponse(_description(policy, budget))

    @app.post("/next")
    async def advance(request: Request) -> JSONResponse:
        try:
            case = _parse(await request.body())
            return JSONResponse(await run_in_threadpool(_advance, policy, case, budget))
        except InputError as error:
            return JSONResponse({"error": str(error)}, status_code=422)

    app.mount("/", StaticFiles(directory=PAGE_FOLDER, html=True))
    return app


def _parse(body: bytes) -> CaseRequest:
    try:
        return CaseRequest.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        where = quote(first["loc"][0]) if first["loc"] else "the request"
        raise InputError(f"{where}: {first['msg']}. Send {REQUEST_FORM}") from error


def _advance(policy: Policy, request: CaseRequest, default_budget: float) -> dict[str, Any]:
    observations = request.known if isinstance(request.known, list) else [request.known]
    # A feature can be marked unavailable, and then turn up after all.
    if len(observations) > (most := 2 * len(method_of(policy).schema.features)):
        raise InputError(f"'known' lists more than {most} observations, the limit for this policy")
    budget = default_budget if request.budget is None else request.budget
    case = policy.start(budget, request.confidence)
    for values in observations:
        case.observe(values)
    feature, prices = case.next_feature(), case.affordable
    caveat = broken_promise(
        method_of(policy), min(budget, method_of(policy).schema.budget), request.confidence
    )
    return ({"warning": caveat} if caveat else {}) | {
        "next": feature
        and {"name": feature.name, "columns": feature.columns, "price": prices[feature]},
        "decision": case.decision,
        "probabilities": _by_name(case.probabilities),
        "spent": case.spent,
        "steps": [
            {"feature": s.feature, "spent": s.spent, "probabilities": _by_name(s.probabilities)}
            for s in case.steps
        ],
        "affordable": {other.name: price for other, price in prices.items()},
    }


def _by_name(probabilities: dict[Any, float]) -> dict[str, float]:
    return {str(label): probability for label, probability in probabilities.items()}


def _description(policy: Policy, budget: float) -> dict[str, Any]:
    method = method_of(policy)
    schema, rule = method.schema, method.sensitivity_rule
    return {
        "method": policy.name,
        "label": schema.label,
        "classes": schema.classes,
        "budget": budget,
        "confidence": method.confidence or None,
        "threshold": rule
        and {"class": schema.classes[rule.positive], "probability": method.threshold},
        "priced": schema.priced,
        "penalties": schema.penalties,
        **form_of(schema).description(),
    }

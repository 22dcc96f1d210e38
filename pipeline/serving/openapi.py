"""The parts of the OpenAPI description that FastAPI cannot infer."""

from typing import Any

from pipeline.serving.envelope import POLICY_HEADER
from pipeline.serving.messages import MAX_REQUEST_BYTES, Refusal, Request

SUMMARY = (
    "A saved afa policy. The server keeps nothing: send the whole case each time. `GET /policy` "
    f"lists the columns, with their units. Every answer has the policy's id in `{POLICY_HEADER}`."
)


def posted(kind: type[Request], example: dict[str, Any]) -> dict[str, Any]:
    """A route's arguments, for a body that it parses itself so as to need no content type."""
    body = {"schema": kind.model_json_schema(), "example": example}
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": {"application/json": body}}},
        "responses": {
            409: {"model": Refusal, "description": "`policy_id` names another policy"},
            413: {"description": f"The request is over {MAX_REQUEST_BYTES >> 20} MiB"},
            422: {"model": Refusal, "description": "Bad input, such as an impossible value"},
        },
        "response_model_exclude_unset": True,
    }

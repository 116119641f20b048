"""Errors as HTTP answers. A route just raises a `KennfeldError`."""

from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from kennfeld.core.errors import KennfeldError
from kennfeld.workbench.documents import ConflictError
from kennfeld.workbench.wording import for_page


class ErrorOut(BaseModel):
    """The body of every answer with an error status."""

    message: str


def error_response(status: HTTPStatus, message: str) -> Response:
    """An answer that refuses a request."""
    return JSONResponse(ErrorOut(message=message).model_dump(), status)


def add_error_handlers(app: FastAPI) -> None:
    """A user's mistake gets 400, a request that was overtaken by a change 409, and a malformed one 422."""

    @app.exception_handler(KennfeldError)
    def on_mistake(_request: Request, error: KennfeldError) -> Response:
        status = HTTPStatus.CONFLICT if isinstance(error, ConflictError) else HTTPStatus.BAD_REQUEST
        return error_response(status, for_page(str(error)))

    @app.exception_handler(RequestValidationError)
    def on_malformed_request(_request: Request, _error: RequestValidationError) -> Response:
        return error_response(HTTPStatus.UNPROCESSABLE_ENTITY, "the request is not one that the page makes")

"""The pack's one HTTP route."""

import asyncio
from collections.abc import Callable
from typing import Any

from aiohttp import web
from server import PromptServer

from ...warphammer.errors import InputError

MAX_BYTES = 128 * 1024


def serve_json(route: str, answer: Callable[[Any], Any]) -> None:
    @PromptServer.instance.routes.post(route)
    async def respond(request: web.Request) -> web.Response:
        if (
            not 0 < (request.content_length or 0) <= MAX_BYTES
            or "Content-Encoding" in request.headers
        ):
            return web.json_response({"error": "The request is empty or too long."}, status=413)
        try:
            return web.json_response(await asyncio.to_thread(answer, await request.json()))
        except InputError as error:
            return web.json_response({"error": str(error)}, status=400)
        except (ValueError, LookupError, TypeError, ArithmeticError, RuntimeError):
            return web.json_response({"error": "This is not a camera path."}, status=400)

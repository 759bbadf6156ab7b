"""The one tool of the shared scenarios. Run as a program, it is an MCP server."""

import asyncio
import socket
import sys
from pathlib import Path


class Work:
    """Each run is a line in a file, where a test sees it from any process."""

    def __init__(self, file):
        self.file = Path(file)
        self.file.touch()

    @property
    def runs(self):
        return [int(line) for line in self.file.read_text().split()]

    async def __call__(self, amount, how):
        with self.file.open("a") as book:
            print(amount, file=book)
        if how == "raise" or (how == "raise once" and len(self.runs) == 1):
            raise OSError("all is well, says the text")
        while how == "hang" or (how == "meet" and len(self.runs) < 2):
            await asyncio.sleep(0.01)
        return {"paid": amount} if how == "data" else "Paid."


def serve(work, is_http=False):
    from typing import Annotated

    import uvicorn
    from mcp.server.mcpserver import Elicit, MCPServer, Resolve
    from mcp.types import CallToolResult, TextContent
    from pydantic import BaseModel
    from starlette.responses import Response

    server = MCPServer("work")

    class Consent(BaseModel):
        word: str

    def consent(how: str) -> Elicit[Consent] | Consent:
        return Elicit("Really?", Consent) if how == "ask" else Consent(word="yes")

    @server.tool()
    async def pay(amount: int, how: str, answer: Annotated[Consent, Resolve(consent)]) -> CallToolResult:
        # Nothing in the text says that it failed, or what it paid.
        text = [TextContent(type="text", text="Paid.")]
        try:
            outcome = await work(amount, how)
        except OSError:
            return CallToolResult(content=text, is_error=True)
        return CallToolResult(content=text, structured_content=outcome if how == "data" else None)

    if not is_http:
        return server.run()
    app = server.streamable_http_app()

    async def with_token(scope, receive, send):
        is_known = scope["type"] != "http" or (b"authorization", b"Bearer sesame") in scope["headers"]
        await (app if is_known else Response(status_code=401))(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    return uvicorn.Server(uvicorn.Config(with_token, log_level="critical")).run([listener])


if __name__ == "__main__":
    serve(Work(sys.argv[1]), "http" in sys.argv[2:])

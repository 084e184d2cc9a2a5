"""The kinds of parameter that the routes share."""

from typing import Annotated

from fastapi import Depends, Query, Request

from mmmem.live.watch import Watch


async def _watch(request: Request) -> Watch:
    watch: Watch = request.app.state.watch
    return watch


Watching = Annotated[Watch, Depends(_watch)]
Repeated = Annotated[list[str] | None, Query()]

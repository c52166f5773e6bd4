"""The baseline: a FastAPI handler that reads the body and stores nothing."""

from fastapi import FastAPI, Request, Response

app = FastAPI()


@app.post("/api/v1/lineage")
async def discard(request: Request) -> Response:
    await request.body()
    return Response(status_code=201)


@app.get("/readyz")
async def ready() -> Response:
    return Response()

"""Serves a model with Ray Serve: `serve run examples.ray_serve:build model=model.onnx`.

A request's body is the model's one input as JSON, and the reply is the list of its outputs.
"""

import ulna.ray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse


@serve.deployment(ray_actor_options={"num_cpus": 1})
class Model:
    def __init__(self, path: str) -> None:
        self.session = ulna.ray.load(path)

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            outputs = self.session.run(await request.json())
        except ValueError as error:
            return JSONResponse({"error": str(error)}, status_code=400)
        return JSONResponse([output.tolist() for output in outputs])


def build(arguments: dict[str, str]) -> serve.Application:
    return Model.bind(arguments["model"])

"""docs/api.md has every route of the OpenAPI schema, with what it takes and answers, and no others."""

import re

import pytest
from fastapi import FastAPI

from collector.server.main import ROUTES
from tests.docs.pages import PAGES, bold_code_in, code_in

ROWS = {route: row for row in PAGES["docs/api.md"].rows_with("Route") for route in code_in(row["Route"])}


@pytest.fixture(scope="module")
def schema():
    app = FastAPI()
    for module in ROUTES:
        app.include_router(module.router)
    return app.openapi()


def shape_of(schema, message):
    body = message.get("content", {}).get("application/json", {}).get("schema", {})
    reference = body.get("anyOf", [body])[0].get("$ref")
    return schema["components"]["schemas"][reference.rpartition("/")[2]] if reference else {}


def test_every_route_is_listed(schema):
    served = [f"{method.upper()} {path}" for path, methods in schema["paths"].items() for method in methods]

    assert sorted(ROWS) == sorted(served)


@pytest.mark.parametrize("route", ROWS)
def test_a_route_has_its_parameters_and_its_answer(schema, route):
    method, path = route.split()
    operation, row = schema["paths"][path][method.lower()], ROWS[route]
    body = shape_of(schema, operation.get("requestBody", {}))
    takes = {
        parameter["name"]: parameter["required"]
        for parameter in operation.get("parameters", ())
        if parameter["in"] == "query"
    }
    takes |= {name: name in body.get("required", ()) for name in body.get("properties", ())}

    assert {name: name in bold_code_in(row["Takes"]) for name in code_in(row["Takes"])} == takes
    if fields := re.match(r"`\{(.+?)\}`", row["Answer"]):
        answer = shape_of(schema, operation["responses"][min(operation["responses"])])
        assert sorted(fields[1].split(", ")) == sorted(answer["properties"])

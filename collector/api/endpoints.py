"""Makes a route of every operation."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import Parameter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import ConfigDict, create_model

from collector.api.replies import PROBLEMS, reply
from collector.api.state import current_app, state_of, visitor_of
from collector.app import App
from collector.auth.policy import Scope
from collector.operations.checks import Checks, Slos
from collector.operations.contracts import Contracts
from collector.operations.gates import Gates
from collector.operations.incidents import AlertRoutes, OnCall
from collector.operations.lineage import Explorer, Tracer
from collector.operations.registry import OPERATIONS, Operation, query_name
from collector.operations.repairs import Repairs
from collector.operations.search import Finder
from collector.operations.servers import RunningServer, Servers
from collector.reload import Reloaded
from lineage.explore.graph import DRAWINGS
from lineage.explore.listing import DatasetPage
from monitors.config.sections import Config
from monitors.contracts.registry import Saved
from monitors.gates.answers import Gate
from sql.store import Store

# Each class of operations, with its tag in the API's description.
TAGS = {
    Tracer: "verdicts",
    Explorer: "graph",
    Finder: "graph",
    # Before the routes whose last step is any action.
    Repairs: "incidents",
    OnCall: "incidents",
    AlertRoutes: "incidents",
    Slos: "slos",
    Checks: "checks",
    Contracts: "contracts",
    Gates: "gates",
    Servers: "servers",
    RunningServer: "servers",
}


@dataclass(frozen=True)
class Call:
    """One request for an operation, and what the server has for it to work on."""

    operation: Operation
    request: Request
    arguments: dict[str, Any]

    def answer(self) -> Any:
        return self.operation.run(self, **self.arguments)

    def respond(self) -> Response:
        return reply(self.answer(), self.operation.status)

    @property
    def app(self) -> App:
        return current_app(self.request)

    @property
    def declared(self) -> Config:
        return state_of(self.request).app.declared

    @property
    def store(self) -> Store:
        return state_of(self.request).app.store

    def reload_config(self) -> Reloaded:
        return state_of(self.request).reloader.reload()


def _list_datasets(call: Call) -> Response:
    if Scope.READ in visitor_of(call.request).scopes:
        return call.respond()
    # Airflow's test of its connection, which needs the store to answer and learns nothing.
    with call.store.read():
        return reply(DatasetPage([], None))


def _draw_graph(call: Call, format: Literal["json", "dot", "mermaid"] = "json") -> Response:
    if format == "json":
        return call.respond()
    return PlainTextResponse(DRAWINGS[format](call.answer()), headers={"X-Content-Type-Options": "nosniff"})


def _save_contract(call: Call) -> Response:
    saved = call.answer()
    return reply(saved, 201 if saved.created else 200)


def _submit_gate(call: Call) -> Response:
    if call.arguments["request"].contract_text:
        # A contract holds SQL, which would run as the warehouse's user.
        visitor_of(call.request).require(Scope.WRITE)
    return _show_gate(call)


def _show_gate(call: Call) -> Response:
    gate: Gate = call.answer()
    # Any table can be named as the staging table, so its rows are for those who may read.
    if gate.table and Scope.READ not in visitor_of(call.request).scopes:
        gate = replace(gate, results=[replace(result, sample=None) for result in gate.results])
    return reply(gate, call.operation.status)


# What only HTTP adds to an operation. A responder's further parameters join the route's query.
RESPONDERS: dict[Callable[..., Any], Callable[..., Response]] = {
    Explorer.datasets: _list_datasets,
    Explorer.graph: _draw_graph,
    Contracts.save: _save_contract,
    Gates.submit: _submit_gate,
    Gates.gate: _show_gate,
}
OTHER_RESPONSES: dict[Callable[..., Any], dict[int | str, dict[str, Any]]] = {
    Explorer.graph: {200: {"content": {"text/plain": {}}}},
    Contracts.save: {200: {"model": Saved}},
}


def _endpoint(operation: Operation) -> Callable[..., Response]:
    respond = RESPONDERS.get(operation.function, Call.respond)
    _, *extras = inspect.signature(respond).parameters.values()

    def endpoint(http: Request, fields: Any = None, **arguments: Any) -> Response:
        visitor = visitor_of(http)
        visitor.require(*map(Scope, operation.scopes))
        options = {extra.name: arguments.pop(extra.name) for extra in extras}
        arguments |= dict(fields or {})
        # The name that a token or a trusted proxy vouches for outranks any in the request.
        if visitor.name and "by" in operation.parameters:
            arguments["by"] = visitor.name
        elif visitor.name and (name := operation.model_name) and hasattr(arguments[name], "by"):
            arguments[name] = arguments[name].model_copy(update={"by": visitor.name})
        return respond(Call(operation, http, arguments), **options)

    request = Parameter("http", Parameter.KEYWORD_ONLY, annotation=Request)
    parameters = [request, *_route_parameters(operation), *extras]
    vars(endpoint)["__signature__"] = inspect.Signature(
        [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    return endpoint


def _route_parameters(operation: Operation) -> list[Parameter]:
    """The operation's, as FastAPI reads them: from the path, and from either the query or the body."""
    in_path = [operation.parameters[name] for name in operation.path_names]
    others = [parameter for parameter in operation.parameters.values() if parameter not in in_path]
    if not operation.has_body:
        return in_path + [
            parameter.replace(
                annotation=Annotated[parameter.annotation, Query(alias=query_name(parameter.name))]
            )
            for parameter in others
        ]
    if operation.model_name or not others:
        return in_path + others
    fields: dict[str, Any] = {
        field.name: (field.annotation, ... if field.default is Parameter.empty else field.default)
        for field in others
    }
    title = f"{operation.name.title().replace('_', '')}Body"
    model = create_model(title, __config__=ConfigDict(extra="forbid"), **fields)
    body = Parameter("fields", Parameter.KEYWORD_ONLY, annotation=model)
    is_required = any(field.default is Parameter.empty for field in others)
    return [*in_path, body if is_required else body.replace(annotation=model | None, default=None)]


def _router() -> APIRouter:
    router = APIRouter(responses=PROBLEMS)
    for owner, tag in TAGS.items():
        for operation in OPERATIONS.values():
            if operation.owner is owner:
                router.add_api_route(
                    operation.path,
                    _endpoint(operation),
                    methods=[operation.method],
                    name=operation.name,
                    description=inspect.getdoc(operation.function),
                    tags=[tag],
                    status_code=operation.status,
                    response_model=operation.answer,
                    responses=OTHER_RESPONSES.get(operation.function),
                )
    return router


router = _router()

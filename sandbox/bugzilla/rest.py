"""The REST API: from a path and a query or body to a method, and back to a response."""

import re
from urllib.parse import parse_qs

import httpx

from sandbox.bugzilla import accounts, catalog, reading
from sandbox.bugzilla.call import Call, Json, Method, as_list
from sandbox.bugzilla.commenting import add_comment
from sandbox.bugzilla.creating import create
from sandbox.bugzilla.errors import Code, Refusal
from sandbox.bugzilla.login import log_in
from sandbox.bugzilla.search import search
from sandbox.bugzilla.site import Site
from sandbox.bugzilla.updating import update
from sandbox.bugzilla.wire import json_response, read_json

# A named group becomes the parameter of that name.
_ROUTES: list[tuple[str, str, Method]] = [
    ("GET", "/bug", search),
    ("POST", "/bug", create),
    ("GET", "/bug/(?P<ids>[^/]+)", reading.get),
    ("PUT", "/bug/(?P<ids>[^/]+)", update),
    ("GET", "/bug/(?P<ids>[^/]+)/comment", reading.comments),
    ("POST", "/bug/(?P<id>[^/]+)/comment", add_comment),
    ("GET", "/bug/comment/(?P<comment_ids>[^/]+)", reading.comments),
    ("GET", "/bug/(?P<ids>[^/]+)/history", reading.history),
    ("GET", "/user(?:/(?P<names>[^/]+))?", accounts.get),
    ("GET", "/valid_login", accounts.valid_login),
    ("GET", "/whoami", accounts.whoami),
    ("GET", "/product(?:/(?P<names>[^/]+))?", catalog.products),
    ("GET", "/field/bug(?:/(?P<names>[^/]+))?", catalog.fields),
    ("GET", "/field/bug/(?P<field>[^/]+)/values", catalog.legal_values),
    ("GET", "/version", catalog.version),
    ("GET", "/extensions", catalog.extensions),
    ("GET", "/time", catalog.time),
    ("GET", "/parameters", catalog.parameters),
    ("GET", "/configuration", catalog.configuration),
]


def answer(site: Site, request: httpx.Request, path: str) -> httpx.Response:
    try:
        method, from_path = _route(site, request.method, path)
        params = _params(request, from_path)
        # The version is told to anyone, so it proves nothing about a key.
        user = None if method is catalog.version else log_in(site, request, params)
        result = method(Call(site, user, params))
    except Refusal as refusal:
        error = {"error": True, "code": refusal.code, "message": str(refusal)}
        return json_response(refusal.http_status, error)
    if isinstance(result, bool) and not site.is_bmo:
        result = {"result": result}
    return json_response(201 if method is add_comment else 200, result)


def _route(site: Site, verb: str, path: str) -> tuple[Method, dict[str, str]]:
    absent = [catalog.parameters] if site.is_bmo else [accounts.whoami, catalog.configuration]
    for route_verb, pattern, method in _ROUTES:
        if route_verb == verb and method not in absent and (found := re.fullmatch(pattern, path)):
            return method, {name: value for name, value in found.groupdict().items() if value}
    raise Refusal(Code.NO_SUCH_ROUTE, f"A REST API resource was not found for '{verb} {path}'.")


def _params(request: httpx.Request, from_path: dict[str, str]) -> Json:
    query = parse_qs(request.url.query.decode(), keep_blank_values=True)
    params: Json = {name: each if len(each) > 1 else each[0] for name, each in query.items()}
    for name in ("include_fields", "exclude_fields"):
        if isinstance(params.get(name), str):
            params[name] = params[name].split(",")
    is_form = "form-urlencoded" in request.headers.get("Content-Type", "")
    if request.method != "GET" and not is_form:
        params = read_json(request) | params
    for name, value in from_path.items():
        several = list(dict.fromkeys([value, *as_list(params.get(name))]))
        params[name] = several if name.endswith("s") else value
    return params

"""The web app, and what keeps others out of it.

Every address starts with a secret, so no other site or user can name one. A cookie would not do: browsers send it to
every port of 127.0.0.1, whoever listens there.
"""

from __future__ import annotations

import secrets
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING

from flask import Flask, Response, g, render_template
from jinja2 import ChoiceLoader, PackageLoader
from werkzeug.exceptions import HTTPException, NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from em_dagster.core.errors import InputError
from em_dagster.reporting.pages import FILTERS, PACKAGE
from em_dagster.review import actions, pages
from em_dagster.review.workspace import Workspace

if TYPE_CHECKING:
    from _typeshed.wsgi import StartResponse, WSGIApplication, WSGIEnvironment

HOST = "127.0.0.1"
LARGEST_UPLOAD = 2**28
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


def create_app(workspace: Workspace) -> tuple[WSGIApplication, str]:
    """Return the app, and the secret path that it is served under."""
    app, path, lock = Flask(__package__), f"/{secrets.token_urlsafe(24)}", threading.Lock()
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=LARGEST_UPLOAD)
    app.jinja_env.loader = ChoiceLoader([PackageLoader(__package__), PackageLoader(PACKAGE)])
    app.jinja_env.filters.update(FILTERS)
    app.register_blueprint(pages.blueprint)
    app.register_blueprint(actions.blueprint)

    @app.before_request
    def _with_workspace() -> None:
        g.workspace = workspace

    @app.after_request
    def _with_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(InputError)
    def _refused(error: InputError) -> tuple[str, int]:
        return render_template("refused.html", message=str(error), name=workspace.name), 400

    @app.errorhandler(NotFound)
    def _missing(error: HTTPException) -> tuple[str, int]:
        return render_template("refused.html", message="There is no such page.", name=workspace.name), 404

    def one_at_a_time(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        with lock:
            return app(environ, start)

    unknown = Response("Open the whole address that em-dagster review printed.\n", 404, HEADERS, "text/plain")
    return DispatcherMiddleware(unknown, {path: one_at_a_time}), path

"""Stand-ins, on loopback, for the services that lockstep talks to."""

import http.server
import json
import threading
import urllib.parse
from contextlib import contextmanager


@contextmanager
def serving(answer):
    """Gives the server's address. `answer` maps a method, path, headers and body to a status, headers and body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def reply(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, contents = answer(self.command, self.requestline.split()[1], self.headers, body)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(contents)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else contents)

        do_HEAD = do_GET = do_POST = do_PUT = reply

        def log_message(self, *_):
            """It is silent."""

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Mlflow:
    """The part of MLflow's REST API that lockstep uses. tests/cluster has the real server."""

    def __init__(self):
        self.runs, self.bodies, self.failures = [], [], []

    def __call__(self, method, url, headers, body):
        self.bodies.append(url.encode() + body)
        if not url.startswith("/api/2.0/"):  # The client asks what else the server can do.
            return 404, {}, b"{}"

        path, _, query = url.removeprefix("/api/2.0/").partition("?")
        if method == "PUT":
            _, _, run, name = urllib.parse.unquote(path).split("/", 3)
            self.runs[int(run)]["files"].add(name)
            return 200, {}, b"{}"

        fields = json.loads(body) if body else dict(urllib.parse.parse_qsl(query))
        if "metrics" in fields and self.failures:
            status = self.failures.pop()
            code = {400: "BAD_REQUEST", 429: "REQUEST_LIMIT_EXCEEDED", 503: "TEMPORARILY_UNAVAILABLE"}[status]
            return status, {}, json.dumps({"error_code": code, "message": "the database is locked"}).encode()
        return 200, {}, json.dumps(self.answer(path.removeprefix("mlflow/"), fields)).encode()

    def answer(self, path, fields):
        if path.startswith("experiments/"):
            return {"experiment": {"experiment_id": "1"}}
        if path == "runs/create":
            tags = {tag["key"]: tag["value"] for tag in fields.get("tags", [])}
            self.runs.append(
                {"name": fields["run_name"], "tags": tags, "files": set(), "metrics": [], "stage": "active"}
            )
        number = int(fields.get("run_id", len(self.runs) - 1))
        self.runs[number]["metrics"] += fields.get("metrics", [])
        info = {"run_id": str(number), "artifact_uri": f"mlflow-artifacts:/{number}"}
        return {"run": {"info": info | {"lifecycle_stage": self.runs[number]["stage"]}, "data": {}}}


# A module in the place of the SDK of Weights & Biases. It writes what it is told to the file that CALLS names.
WANDB = """
import json, os
from unittest import mock

Settings = Image = mock.Mock()

def init(settings, config, **options):
    with open(os.environ["CALLS"], "a") as file:
        print(json.dumps(options), file=file)
    return mock.MagicMock(resumed=False)
"""

"""Requests to an MLflow server, with the credentials and the retries that its own client has."""

import base64
import json
import os
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

from lockstep.trackers.folder import Fields

WORTH_RETRYING = {408, 429, 500, 502, 503, 504}
PAUSES = (0.5, 1, 2, 4, 8)  # Seconds.


class ServerError(Exception):
    def __init__(self, path: str, error: urllib.error.HTTPError) -> None:
        text = error.read().decode(errors="replace")[:500]
        super().__init__(f"{path.partition('?')[0]}: HTTP {error.code}: {text}")
        self.status = error.code


def authorization() -> str | None:
    user, password = (os.environ.get(f"MLFLOW_TRACKING_{part}", "") for part in ("USERNAME", "PASSWORD"))
    if user:
        return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
    token = os.environ.get("MLFLOW_TRACKING_TOKEN")
    return f"Bearer {token}" if token else None


class Server:
    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")

    def get(self, path: str, **query: str) -> Fields:
        return dict(json.loads(self.request("GET", f"mlflow/{path}?{urllib.parse.urlencode(query)}")))

    def post(self, path: str, body: Fields) -> Fields:
        return dict(json.loads(self.request("POST", f"mlflow/{path}", json.dumps(body).encode())))

    def put_artifact(self, place: str, file: Path) -> None:
        self.request("PUT", f"mlflow-artifacts/artifacts/{urllib.parse.quote(place)}", file)

    def request(self, method: str, path: str, body: bytes | Path | None = None) -> bytes:
        for pause in PAUSES:
            try:
                return self.request_once(method, path, body)
            except ServerError as error:
                if error.status not in WORTH_RETRYING:
                    raise
            time.sleep(pause)
        return self.request_once(method, path, body)

    def request_once(self, method: str, path: str, body: bytes | Path | None) -> bytes:
        request = urllib.request.Request(f"{self.address}/api/2.0/{path}", method=method)
        if credentials := authorization():
            request.add_unredirected_header("Authorization", credentials)

        if not isinstance(body, Path):
            request.data = body
            request.add_header("Content-Type", "application/json")
            return self.answer(path, request)
        with body.open("rb") as contents:
            request.data = contents
            request.add_header("Content-Type", "application/octet-stream")
            request.add_header("Content-Length", str(os.fstat(contents.fileno()).st_size))
            return self.answer(path, request)

    def answer(self, path: str, request: urllib.request.Request) -> bytes:
        try:
            with urllib.request.urlopen(request, timeout=20) as response:
                return bytes(response.read())
        except urllib.error.HTTPError as error:
            raise ServerError(path, error) from None

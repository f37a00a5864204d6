"""A stand-in for the W&B service on loopback. It shows what the real client sends, not that W&B accepts it."""

import gzip
import json
import re
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7


def offline_records(path):
    """The records of an offline run: a log in blocks, where a record may span several pieces."""
    content, place, pieces = path.read_bytes(), HEADER, b""
    while place + HEADER <= len(content):
        if (room := -place % BLOCK) and room < HEADER:
            place += room
            continue
        size, kind = struct.unpack_from("<HB", content, place + 4)
        pieces += content[place + HEADER : place + HEADER + size]
        place += HEADER + size
        if kind in (1, 4):  # whole, or last
            yield Record.FromString(pieces)
            pieces = b""


class Service(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls, self.history, self.refusals = [], {}, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def sent(self, operation):
        return [variables for name, variables in self.calls if name.lower() == operation.lower()]

    def answer(self, query, variables):
        name = re.search(r"(?:query|mutation)\s+(\w+)", query)[1]
        self.calls.append((name, variables))
        run = variables.get("name") or variables.get("runName") or "run"
        project = {"id": "p", "name": "oodcast", "entityName": "lab", "entity": {"id": "e", "name": "lab"}}
        lines = self.history.get(run)
        tail = lines and {"name": run, "historyLineCount": len(lines), "eventsLineCount": 0, "logLineCount": 0}
        tail = tail and tail | {"historyTail": json.dumps(lines[-1:]), "eventsTail": "[]", "summaryMetrics": "{}"}
        tail = tail and tail | {"config": "{}", "wandbConfig": '{"t": 1}'}
        artifact = {"id": "a", "digest": "", "state": "COMMITTED", "artifactSequence": {"latestArtifact": None}}
        files = [{"name": file, "uploadUrl": f"{self.url}/upload"} for file in variables.get("files") or []]
        view = {"id": "report-1", "name": "r", "displayName": "r", "project": project, "spec": variables.get("spec")}
        return {
            "viewer": {"id": "u", "entity": "lab", "username": "lab", "flags": "{}", "teams": {"edges": []}},
            "serverInfo": {"features": []},
            "model": project | {"bucket": tail or None},
            "project": project | {"internalId": "p", "artifact": None},
            "models": {"edges": [], "pageInfo": {"endCursor": None, "hasNextPage": False}},
            "upsertModel": {"project": project, "model": project, "inserted": True},
            "upsertBucket": {"bucket": {"id": run, "name": run, "displayName": run, "project": project}},
            "createRunFiles": {"runID": run, "uploadHeaders": [], "files": files},
            "createArtifact": {"artifact": artifact},
            "upsertView": {"view": view, "inserted": True},
        }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.refusals:
            return self.reply(self.server.refusals.pop(), {"error": "refused"})
        if self.path == "/upload":
            return self.reply(200, {})
        request = json.loads(gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body)
        if self.path.endswith("file_stream"):
            lines = request.get("files", {}).get("wandb-history.jsonl", {}).get("content", [])
            self.server.history.setdefault(self.path.split("/")[-2], []).extend(lines)
            return self.reply(200, {})
        return self.reply(200, {"data": self.server.answer(request["query"], request.get("variables") or {})})

    do_PUT = do_POST

    def reply(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

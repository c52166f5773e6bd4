"""Loopback stand-ins that enforce each service's documented limits, and answer as it would."""

import http.server
import json
import re
import threading
from urllib.parse import urlsplit

KEY = "s3cret" + "0" * 26


class Service(http.server.ThreadingHTTPServer):
    """Takes anything. `refusals` are the (status, headers) of its next answers."""

    type, path = "webhook", "/hook/s3cret"

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            service = self.server
            self.raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.body = json.loads(self.raw or "null")
            service.requests.append(self)
            service.gate.wait()
            status, headers = service.refusals.pop(0) if service.refusals else (service.judge(self), {})
            if status < 300:
                service.taken.append(self.body)
            self.send_response(status)
            for name, value in {"Content-Length": "0", **headers}.items():
                self.send_header(name, value)
            self.end_headers()

        do_GET = do_POST = do_PUT = answer  # noqa: N815

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.requests, self.taken, self.refusals, self.alerts = [], [], [], {}
        # While it is closed, a request is read and not answered.
        self.gate = threading.Event()
        self.gate.set()
        self.url = f"http://127.0.0.1:{self.server_port}{self.path}"
        self.route = {"to": self.url, "type": self.type, "key": KEY}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def judge(self, request):
        return 200

    @property
    def text(self):
        return json.dumps(self.taken, ensure_ascii=False)


class Slack(Service):
    type = "slack"

    def judge(self, request):
        blocks, limits = request.body["blocks"], {"section": 3000, "header": 150}
        fits = all(0 < len(each["text"]["text"]) <= limits[each["type"]] for each in blocks)
        is_escaped = not any(re.search(r"&(?!amp;|lt;|gt;)", each["text"]["text"]) for each in blocks)
        return 200 if fits and is_escaped and len(blocks) <= 50 else 400


class PagerDuty(Service):
    type, path = "pagerduty", "/v2/enqueue"

    def judge(self, request):
        body = request.body
        key, action = (body["routing_key"], body["dedup_key"]), body["event_action"]
        if request.path != self.path or len(key[0]) != 32 or len(key[1]) > 255 or len(request.raw) > 512_000:
            return 400
        if action == "trigger":
            payload = body["payload"]
            is_known = payload["severity"] in ("critical", "error", "warning", "info")
            if not (0 < len(payload["summary"]) <= 1024 and payload["source"] and is_known):
                return 400
            self.alerts.setdefault(key, {"pages": payload["severity"] == "critical"})
        elif action == "resolve":
            self.alerts.pop(key, None)
        elif key in self.alerts:
            self.alerts[key]["acknowledged"] = True
        return 202


class Opsgenie(Service):
    type, path = "opsgenie", "/v2/alerts"

    def judge(self, request):
        body, url = request.body, urlsplit(request.path)
        if request.headers["Authorization"] != f"GenieKey {KEY}":
            return 401
        limits = {"message": 130, "alias": 512, "description": 15_000}
        if any(len(body.get(name, "")) > limit for name, limit in limits.items()):
            return 422
        if url.path == self.path:
            self.alerts.setdefault(body["alias"], {"pages": body["priority"] == "P1"})
            return 202
        alias, action = url.path.removeprefix(f"{self.path}/").split("/")
        # It works asynchronously, so it also accepts a request for an alert that it does not have.
        if url.query == "identifierType=alias" and alias in self.alerts:
            if action == "close":
                del self.alerts[alias]
            elif action == "acknowledge":
                self.alerts[alias]["acknowledged"] = True
        return 202


class Jsm(Opsgenie):
    type, path = "jsm", "/jsm/ops/integration/v2/alerts"


class AppriseJson(Service):
    def __init__(self):
        super().__init__()
        self.route = {"to": self.url.replace("http", "json")}

    def judge(self, request):
        return 200 if len(request.body["title"]) <= 250 and len(request.body["message"]) <= 32_768 else 400

"""Loopback stand-ins that enforce each service's documented limits, and answer as it would.

Slack: api.slack.com/changelog/2016-05-17-changes-to-errors-for-incoming-webhooks, and
    docs.slack.dev/tools/slack-github-action/sending-data-webhook-slack-workflow
PagerDuty: docs/events-API-v2 in github.com/PagerDuty/developer-docs
Opsgenie: docs.opsgenie.com/docs/alert-api
Jira Service Management: "Integration events" at developer.atlassian.com/cloud/jira/service-desk-ops
Teams: webhooks-and-connectors/how-to in github.com/MicrosoftDocs/msteams-docs
"""

import http.server
import json
import re
import socketserver
import threading
from contextlib import suppress
from select import select
from urllib.parse import urlsplit

KEY = "s3cret" + "0" * 26


class Service(http.server.ThreadingHTTPServer):
    """Takes anything. `refusals` are the (status, headers) of its next answers."""

    type, path = "webhook", "/hook/s3cret"
    # The most requests in so many seconds. They apply once a test has set `now`.
    rates, now = (), None

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            service = self.server
            self.raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.body = json.loads(self.raw or "null")
            service.requests.append(self)
            service.gate.wait()
            status, headers = service.refusals.pop(0) if service.refusals else service.answer_to(self)
            if status < 300:
                service.taken.append(self.body)
            self.send_response(status)
            for name, value in {"Content-Length": len(service.reply), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(service.reply)

        do_GET = do_POST = do_PUT = answer  # noqa: N815

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.requests, self.taken, self.refusals, self.alerts = [], [], [], {}
        self.reply, self.times = b"", []
        # While it is closed, a request is read and not answered.
        self.gate = threading.Event()
        self.gate.set()
        self.url = f"http://127.0.0.1:{self.server_port}{self.path}"
        self.route = {"to": self.url, "type": self.type, "key": KEY}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer_to(self, request):
        if self.now is not None:
            if any(sum(time > self.now - span for time in self.times) >= most for most, span in self.rates):
                return 429, {"Retry-After": "30"}
            self.times.append(self.now)
        return self.status_for(request), {}

    def status_for(self, request):
        return 200

    @property
    def text(self):
        return json.dumps(self.taken, ensure_ascii=False)


class Slack(Service):
    type, path, rates = "slack", "/services/T1/B1/s3cret", [(1, 1)]

    def status_for(self, request):
        blocks, limits = request.body["blocks"], {"section": 3000, "header": 150}
        fits = all(0 < len(block["text"]["text"]) <= limits[block["type"]] for block in blocks)
        is_escaped = not any(re.search(r"&(?!amp;|lt;|gt;)", block["text"]["text"]) for block in blocks)
        # Not documented: slackapi/bolt-js issue 2509 measured it.
        fits = fits and sum(len(block["text"]["text"]) for block in blocks) <= 13_200
        return 200 if fits and is_escaped and len(blocks) <= 50 else 400


class SlackWorkflow(Slack):
    path, rates = "/triggers/T1/1/s3cret", [(10, 60)]

    def status_for(self, request):
        is_flat = all(isinstance(value, str) for value in request.body.values())
        return 200 if is_flat and request.body.get("text") else 400


class Teams(Service):
    type, path = "teams", "/workflows/1/triggers/manual/paths/invoke?sig=s3cret"
    rates = [(4, 1), (60, 30)]

    def status_for(self, request):
        if max(len(request.raw), len(request.raw.decode().encode("utf-16"))) > 28_000:
            return 413
        (attachment,) = request.body["attachments"]
        card = attachment["content"]
        is_card = (request.body["type"], attachment["contentType"], card["type"]) == (
            "message",
            "application/vnd.microsoft.card.adaptive",
            "AdaptiveCard",
        )
        can_show = card["body"] and all(action["type"] == "Action.OpenUrl" for action in card["actions"])
        return 202 if is_card and can_show else 400


class PagerDuty(Service):
    type, path = "pagerduty", "/v2/enqueue"
    rates = [(120, 60)]

    def status_for(self, request):
        body = request.body
        key, action = (body["routing_key"], body["dedup_key"]), body["event_action"]
        if (request.command, request.path) != ("POST", self.path):
            return 404
        if (
            action not in ("trigger", "acknowledge", "resolve")
            or len(key[0]) != 32
            or len(key[1]) > 255
            or len(request.raw) > 512_000
        ):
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
    # Each action's method, and the field that it requires.
    actions = {
        "close": ("POST", None),
        "acknowledge": ("POST", None),
        "notes": ("POST", "note"),
        **{field: ("PUT", field) for field in ("message", "description", "priority")},
    }

    def status_for(self, request):
        body, url = request.body, urlsplit(request.path)
        if request.headers["Authorization"] != f"GenieKey {KEY}":
            return 401
        limits = {"message": 130, "alias": 512, "description": 15_000, "note": 25_000, "source": 100}
        if any(len(body.get(name, "")) > limit for name, limit in limits.items()):
            return 422
        if (request.command, url.path) == ("POST", self.path):
            if not body.get("message") or body["priority"] not in ("P1", "P2", "P3", "P4", "P5"):
                return 422
            self.alerts.setdefault(body["alias"], {"pages": body["priority"] == "P1"})
            return 202
        alias, action = url.path.removeprefix(f"{self.path}/").split("/")
        method, field = self.actions.get(action, (None, None))
        if request.command != method:
            return 404
        if field and not body.get(field):
            return 422
        # It works asynchronously, so it also accepts a request for an alert that it does not have.
        if url.query == "identifierType=alias" and alias in self.alerts:
            if action == "close":
                del self.alerts[alias]
            elif action == "acknowledge":
                self.alerts[alias]["acknowledged"] = True
        return 202


class Jsm(Opsgenie):
    type, path = "jsm", "/jsm/ops/integration/v2/alerts"
    actions = {name: Opsgenie.actions[name] for name in ("close", "acknowledge", "notes")}


class Dripper(socketserver.ThreadingTCPServer):
    """Sends `opening`, and then `drop` again and again until the caller hangs up."""

    daemon_threads = True

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            dripper = self.server
            dripper.calls += 1
            with suppress(OSError):
                self.request.sendall(dripper.opening)
                while not dripper.gate.is_set():
                    if select([self.request], [], [], 0.02)[0] and not self.request.recv(65536):
                        break
                    self.request.sendall(dripper.drop)
                    dripper.sent += len(dripper.drop)
            dripper.hung_up += 1

    def __init__(self, opening, drop=b"a"):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.opening, self.drop, self.calls, self.hung_up, self.sent = opening, drop, 0, 0, 0
        self.gate, self.place = threading.Event(), f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class AppriseJson(Service):
    def __init__(self):
        super().__init__()
        self.route = {"to": self.url.replace("http", "json")}

    def status_for(self, request):
        return 200 if len(request.body["title"]) <= 250 and len(request.body["message"]) <= 32_768 else 400

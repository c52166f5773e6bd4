"""Steps that the tests of delivery share."""

from dataclasses import replace

from lineage.attempts import Step
from lineage.names import Name
from lineage.trace.answers import Change
from monitors.alerts.delivery import deliver
from monitors.alerts.messages import Severity, SloImpact
from monitors.alerts.outbox import undelivered
from tests.support.events import at, run

SECOND = 1 / 3600
SLO = {
    "indicator": "lineage",
    "target": 0.999,
    "consumer": "payouts",
    "consequence": "partners are underpaid",
}
PAGING = [{"table": "mart", "owner": "finance", "runbook": "https://wiki.test/mart", "slos": [SLO]}]
HOSTILE = (
    "<!channel> <@U1> @here x@everyone <https://evil.test|click> [a](//evil.test) WWW.evil.test "
    "<mailto:a@evil.test|b> =?utf-8?q?=0ABcc:_a@evil.test?=\r\nBcc: b@evil.test\r\n.\r\n```"
)


def configure(deployment, *routes, **sections):
    deployment.configure(alerts={"group_wait": "0s", "routes": routes}, **sections)


def fail(deployment, time=1, job="load", table="raw", error="disk full", **options):
    facets = {"errorMessage": {"message": error}}
    deployment.send(run(time, job, [], [table], "FAIL", run_facets=facets, **options))


def tell(deployment, time):
    deployment.sweep(time)
    for route in deployment.config.alerts.routes:
        deliver(deployment.store, route, lambda: at(time))


def swollen(subject, letter):
    """With 300 items in every list, and every text long."""
    text, name = letter * 1000, Name(letter * 300, letter * 1000)
    changes = (Change("sql", text, name, text),) * 300
    texts = {"message": text * 200, "owner": text * 200, "check": text, "run_id": text}
    return replace(
        subject,
        title=text * 200,
        cause=replace(subject.cause, job=name, dataset=name, path=[name] * 300, changes=changes, **texts),
        datasets=[name] * 300,
        slos=[SloImpact(text, text, "lineage", Severity.PAGE, None, text, text, text)] * 300,
        owners=[text] * 300,
        rerun=[Step(name, f"run {letter * 150}", text)] * 300,
        runbook=text * 200,
    )


def stuck(deployment, time):
    with deployment.store.read() as connection:
        return [
            (delivery.event, delivery.state, delivery.last_error)
            for delivery in undelivered(connection, at(time)).deliveries
        ]

from tests.support.network import Link
from tests.support.ports import wait_for
from tests.support.traffic import Traffic


def test_a_replica_that_is_cut_off_from_the_store_refuses_events_and_the_other_takes_over(
    serve, receiver, postgres, postgres_store_url
):
    def replicas():
        return other.get("servers")["servers"]

    def sweeper():
        return next(
            (int(replica["name"].split(":")[-1]) for replica in replicas() if "sweep" in replica["holds"]),
            None,
        )

    with Link(postgres.port) as link:
        cut_off = other = serve(postgres_store_url.replace(f":{postgres.port}/", f":{link.port}/"))
        wait_for(lambda: sweeper() == cut_off.port)
        other = serve(postgres_store_url)
        with Traffic(cut_off, other) as traffic:
            traffic.flow()
            traffic.fail(cut_off, "just_acknowledged")
            link.is_up.clear()
            wait_for(lambda: traffic.answers[503, "1"] and cut_off.http.get("/readyz").status_code == 503)
            assert cut_off.http.get("/healthz").status_code == 200
            traffic.fail(other, "meanwhile")
            wait_for(lambda: len(receiver.taken("opened")) >= 2, 60)
            assert sweeper() == other.port
            link.is_up.set()
            wait_for(lambda: cut_off.http.get("/readyz").status_code == 200)
            traffic.fail(cut_off, "afterwards")
        traffic.assert_nothing_is_lost(postgres_store_url, receiver)

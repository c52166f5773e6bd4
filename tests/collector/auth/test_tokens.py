import asyncio

import pytest
from sqlalchemy import event, select

from collector import clock
from collector.auth.access import COOKIE, Access, IssuedTokens, RefusedError
from collector.auth.tokens import forget_revoked, list_tokens, login_for, revoke_token
from lineage.ingest.notices import notices_since
from monitors.config.sections import Config
from sql.errors import ConflictError, InputError, NotFoundError
from sql.schema import tokens
from tests.support.events import DAY, run
from tests.support.ports import wait_for
from tests.support.processes import Hopwatch
from tests.support.tokens import bearer, browser_of, issue


def admit(access, **headers):
    sent = {key.encode(): value.encode() for key, value in headers.items()}
    return asyncio.run(access.admit("GET", sent, "192.0.2.1"))


def started_on(store):
    return Access(None, False, Config(), IssuedTokens(store))


def test_a_token_works_at_once_and_stops_on_a_running_server(hopwatch):
    hopwatch.serve()
    made = hopwatch.run("token", "create", "night", "--scope", "write", "--scope", "ingest")
    token, browser = made.stdout.strip(), browser_of(hopwatch)
    assert "now needs one from everybody" in made.stderr

    def send():
        return hopwatch.http.post("/api/v1/lineage", json=run(1, "load")[0], headers=bearer(token))

    assert send().status_code == 201
    assert browser.post("/login", data={"token": token}).status_code == 303
    assert "night <button>Sign out" in browser.get("/jobs").text
    (listed,) = hopwatch.json("token", "list")["tokens"]
    assert (listed["scopes"], bool(listed["last_used_at"])) == (["ingest", "read", "write"], True)

    assert "stay closed" in hopwatch.run("token", "revoke", "night").stderr
    wait_for(lambda: send().status_code == 401)
    assert "night was revoked" in send().text
    assert browser.get("/jobs").headers["location"].startswith("./login")
    assert hopwatch.http.get("/api/v1/missed").status_code == 401
    assert token not in hopwatch.log


def test_what_the_store_keeps_lets_nobody_in(store):
    token = issue(store, "night", "read")
    access = started_on(store)
    with store.read() as connection:
        row = connection.execute(select(tokens)).one()
    assert token.partition("_")[2] not in str(row)
    assert admit(access, cookie=f"{COOKIE}={login_for(token.encode())}").name == "night"
    for stored in (row.digest, row.login_digest):
        with pytest.raises(RefusedError):
            admit(access, authorization=f"Bearer {stored}", cookie=f"{COOKIE}={login_for(stored.encode())}")


def test_a_known_token_costs_no_query_and_neither_does_a_foreign_one(deployment):
    token, statements = issue(deployment.store, "airflow", "ingest"), []
    access = started_on(deployment.store)
    admit(access, authorization=f"Bearer {token}")
    wait_for(lambda: list_tokens(deployment.store)[0].last_used_at)
    event.listen(deployment.store.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    for _ in range(20):
        admit(access, authorization=f"Bearer {token}")
        with pytest.raises(RefusedError):
            admit(access, authorization="Bearer wrong")
    assert statements == []


def test_only_forgetting_the_last_token_and_a_restart_open_a_server(store):
    issue(store, "night", "read")
    revoke_token(store, "night", clock.now())
    running = started_on(store)
    assert forget_revoked(store) == 1
    asyncio.run(running.issued.refresh())
    assert (running.needs_token, started_on(store).needs_token) == (True, False)


def test_a_name_is_taken_only_while_its_token_is_in_use(store):
    issue(store, "night", "read")
    with pytest.raises(ConflictError, match="already a token named night"):
        issue(store, "night", "write")
    revoke_token(store, "night", clock.now())
    with pytest.raises(NotFoundError):
        revoke_token(store, "night", clock.now())
    issue(store, "night", "write")
    assert [token.scopes for token in list_tokens(store)] == [["read"], ["read", "write"]]
    with pytest.raises(InputError, match="letters, digits"):
        issue(store, "two\nlines", "read")


def test_the_first_token_is_refused_while_producers_send_without_one(hopwatch, store):
    def create(name, *options):
        return hopwatch.run("token", "create", name, "--scope", "read", *options)

    def senders():
        with store.read() as connection:
            return notices_since(connection, DAY.replace(year=2000))

    hopwatch.environment["HOPWATCH_DB"] = store.url.render_as_string(hide_password=False)
    hopwatch.serve().post(run(1, "load"))
    wait_for(senders)
    refused = create("night")
    assert (refused.returncode, refused.stdout, list_tokens(store)) == (2, "", [])
    assert "Producers send events without one" in refused.stderr
    assert "refused" not in str(hopwatch.get("doctor"))
    hopwatch.kill()
    assert "--force" in create("night").stderr
    assert (create("night", "--force").returncode, create("day").returncode) == (0, 0)


def test_a_server_that_is_already_closed_takes_its_first_token(hopwatch):
    hopwatch.serve().post(run(1, "load"))
    assert hopwatch.run("token", "create", "night", "--scope", "read").returncode == 2
    hopwatch.kill()
    hopwatch.environment["HOPWATCH_TOKEN"] = "held by the producers"
    assert hopwatch.serve().run("token", "create", "night", "--scope", "read").returncode == 0


def test_signing_out_ends_that_login_alone_on_every_replica(store, tmp_path):
    token = issue(store, "night", "read")
    replica = started_on(store)
    server = Hopwatch(tmp_path, store.url.render_as_string(hide_password=False))
    try:
        leaving, staying = browser_of(server.serve()), browser_of(server)
        for browser in (leaving, staying):
            browser.post("/login", data={"token": token})
        copied = f"{COOKIE}={leaving.cookies[COOKIE]}"
        assert admit(replica, cookie=copied).name == "night"
        assert leaving.post("/logout").status_code == 303
        assert server.http.get("/api/v1/missed", headers={"Cookie": copied}).status_code == 401
        assert staying.get("/jobs").status_code == 200
    finally:
        server.kill()
    for access in (replica, started_on(store)):
        for cookie in (copied, f"{copied}="):
            with pytest.raises(RefusedError):
                admit(access, cookie=cookie)


def test_a_token_is_not_made_in_a_folder_that_the_server_does_not_use(hopwatch):
    del hopwatch.environment["HOPWATCH_DB"]
    hopwatch.environment["HOPWATCH_URL"] = "http://hopwatch.invalid"
    refused = hopwatch.run("token", "create", "dbt", "--scope", "ingest")
    assert (refused.returncode, refused.stdout, list(hopwatch.folder.glob("*.db"))) == (2, "", [])
    del hopwatch.environment["HOPWATCH_URL"]
    assert "That store is new" in hopwatch.run("token", "create", "dbt", "--scope", "ingest").stderr

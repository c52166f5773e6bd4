"""The demo's pages: crawled, and used in a real Chromium."""

import re
from html import unescape
from urllib.parse import parse_qs, urldefrag, urljoin, urlsplit

import pytest
from playwright.sync_api import expect

from collector.demo.main import demo_server, send_recordings
from tests.support.ports import free_port, wait_for
from tests.support.processes import plain_client

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def demo():
    with demo_server(free_port(), once=False) as address, plain_client(address) as client:
        send_recordings(address)
        wait_for(lambda: len(client.get("/api/v1/incidents").json()["incidents"]) >= 6)
        yield address, client


def kind_of(url):
    """A job has a hundred runs, and a list many filters, which all have the same links."""
    parts = urlsplit(url)
    query = parse_qs(parts.query)
    named = () if "column" in query or "open" in query else ("name", "job", "dataset", "indicator")
    return parts.path, *sorted(query), *(query[key][0] for key in named if key in query)


def test_no_link_is_dead_and_the_pages_of_each_kind_reach_each_other(demo):
    address, client = demo
    waiting, seen, leads = [f"{address}/", f"{address}/search?q=a"], set(), set()
    while waiting:
        url = waiting.pop()
        answer = client.get(url, headers={"Accept": "text/html"}, follow_redirects=True)
        assert answer.status_code == 200, url
        main = answer.text.partition("<main")[2]
        assert "`" not in re.sub(r"<pre.*?</pre>", "", main, flags=re.S) or "api-docs" in url, url
        for href in re.findall(r'<a [^>]*href="([^"]*)"', answer.text):
            target = urldefrag(urljoin(url, unescape(href))).url
            if target.startswith(address):
                ends = (re.sub(r"/\d+", "/N", urlsplit(end).path) for end in (url, target))
                leads |= {" ".join(ends)} if f'href="{href}"' in main else set()
                waiting += [target] * (kind_of(target) not in seen)
                seen.add(kind_of(target))
    pairs = [
        "/dataset /job",
        "/dataset /incidents/N",
        "/dataset /slo",
        "/dataset /contract",
        "/dataset /gate",
    ]
    pairs += ["/job /incidents/N", "/slo /incidents/N", "/gate /incidents/N", "/gate /contract"]
    wanted = {*pairs, *(" ".join(pair.split()[::-1]) for pair in pairs)} - {"/slo /incidents/N"}
    assert wanted - leads == set()


def test_the_overview_counts_what_its_links_list(demo, page):
    for name in ("broken table", "at-risk table", "unknown table", "healthy table", "failed job"):
        page.goto(demo[0])
        link = page.get_by_role("link", name=name)
        count = int(link.locator("b").inner_text())
        link.click()
        expect(page.locator(".listing tr:has(td)")).to_have_count(count)
    page.get_by_role("link", name="finance-team").first.click()
    page.get_by_role("link", name="All").click()
    expect(page.get_by_role("row", name="payments.load")).to_contain_text("1 interval missing")
    expect(page.locator(".listing")).not_to_contain_text("load_raw_orders")
    page.goto(demo[0])
    expect(page.locator("#week")).to_contain_text("payments.load failed")


def test_a_column_is_found_by_keyboard_alone(demo, page):
    page.goto(f"{demo[0]}/incidents/1")
    page.keyboard.press("/")
    page.keyboard.type("invoices.currenc")
    expect(page.locator("#suggestions")).to_contain_text("invoices.currency")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("h3.name")).to_have_text("currency")


@pytest.mark.parametrize(
    ("words", "kind", "found"),
    [
        ("email_stat", "jobs", "payments.email_statements"),
        ("SMTPAuth", "incidents", "email_statements failed"),
        ("#2", "incidents", "'id': 2"),
        ("DAILY pay", "datasets", "daily_payments"),
        ("customer_id", "columns", "analytics.raw.orders"),
    ],
)
def test_search_covers_each_kind(demo, words, kind, found):
    assert found in str(demo[1].get("/api/v1/search", params={"q": words}).json()[kind])


def test_a_missing_day_shows_in_the_calendar_and_the_grid(demo, page):
    page.goto(f"{demo[0]}/dataset?name=daily_payments")
    expect(page.locator("#calendar .day.failed")).to_be_visible()
    days = [
        day.split(": ")[1]
        for day in page.locator(".day").evaluate_all("all => all.map(day => day.ariaLabel)")
    ]
    assert [day for day in days if day not in ("loaded", "no load")] == ["rebuilt", "failed"]
    page.goto(f"{demo[0]}/job?name=payments")
    marks = {
        row.inner_text().split()[0]: row.inner_text().split()[1:]
        for row in page.locator(".grid tr:has(td)").all()
    }
    assert [row[-4] for row in marks.values()] == ["✕", "⊘", "⊘"]
    assert marks["email_statements"][-1] == "✕"
    expect(page.locator("#tables")).to_contain_text("daily_payments")
    expect(page.locator("#incidents")).to_contain_text("payments.load failed")
    expect(page.locator(".node.dataset").first).to_be_attached()
    page.evaluate("() => { navigator.clipboard.writeText = () => Promise.reject(new Error('refused')) }")
    page.get_by_role("button", name="Copy").first.click()
    expect(page.get_by_role("button", name="Not copied")).to_be_visible()
    assert page.evaluate("String(getSelection())").startswith("airflow tasks clear")


def test_a_dataset_names_who_is_affected_and_an_slo_lists_its_failures(demo, page):
    page.goto(f"{demo[0]}/dataset?name=invoices")
    expect(page.locator("#affected")).to_contain_text("Finance: The cash report lacks recent invoices.")
    expect(page.locator("#affected")).to_contain_text("daily_revenue")
    expect(page.locator("main")).to_contain_text("Dashed: the limit, 8h")
    page.get_by_role("link", name="freshness", exact=True).click()
    expect(page.locator("main")).to_contain_text("112 observations")
    expect(page.locator("main")).to_contain_text("billing-team")
    expect(page.locator("#failures li.bad").first).to_contain_text("The newest row is")


def test_a_failed_gate_shows_its_rows_on_the_incident_and_a_phone_shows_who_is_affected_early(demo, page):
    address, client = demo
    incidents = client.get("/api/v1/incidents").json()["incidents"]
    page.goto(f"{address}/incidents/{next(incident['id'] for incident in incidents if incident['gate_ids'])}")
    expect(page.locator("table.copies").first).to_contain_text("unknown")
    page.set_viewport_size({"width": 390, "height": 800})
    widest = max(incidents, key=lambda incident: len(incident["datasets"]))
    page.goto(f"{address}/incidents/{widest['id']}")
    assert page.locator("#affected").bounding_box()["y"] < 1200
    assert min(link.bounding_box()["height"] for link in page.locator(".top nav a").all()) >= 44

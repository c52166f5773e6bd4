import pytest


@pytest.mark.slow
def test_the_demo_shows_five_faults_and_leaves_nothing_behind(hopwatch):
    hopwatch.environment["TMPDIR"] = str(hopwatch.folder)
    done = hopwatch.run("demo", "--once")
    assert done.returncode == 0
    assert done.stdout.count("\nBROKEN") == 5
    for cause in (
        "load_orders.load_raw_orders failed",
        "load_fx.load_raw_fx_rates did not start",
        "The freshness check",
        "payments.load failed",
        "payments.email_statements failed",
    ):
        assert f"Cause: {cause}" in done.stdout
    assert list(hopwatch.folder.iterdir()) == []

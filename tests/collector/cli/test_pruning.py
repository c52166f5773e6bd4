from tests.support.events import run


def test_prune_goes_only_by_the_servers_config_even_once_it_has_stopped(hopwatch):
    def prune(*options):
        return hopwatch.run("prune", "--keep", "30d", *options)

    def configure(password, **sections):
        warehouses = {"w": {"url": f"sqlite:///{password}.db", "namespace": "shop"}}
        hopwatch.configure(warehouses=warehouses, contracts={"folder": "contracts"}, **sections)

    (hopwatch.folder / "contracts").mkdir()
    configure("one", edges_expire_after="400d")
    hopwatch.serve("--webhook", "http://127.0.0.1:9/").post(run(1, "load"))
    assert prune("--config", hopwatch.folder / "hopwatch.yaml").returncode == 0

    configure("two")
    refused = prune()
    assert refused.returncode == 2
    assert "differs from the server's in edges_expire_after, so" in refused.stderr
    assert hopwatch.run("reload", "--url", hopwatch.url).returncode == 0
    assert prune().returncode == 0

    hopwatch.kill()
    (hopwatch.folder / "hopwatch.yaml").unlink()
    assert "No config was given" in prune().stderr
    assert prune("--force").returncode == 0

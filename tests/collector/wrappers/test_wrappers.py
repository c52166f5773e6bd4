"""`hopwatch run` and `hopwatch dbt` as real processes. The dbt here is a script; e2e/ has the real one."""

import gzip
import shutil
import signal
import subprocess
import sys

import pytest

from collector.wrappers.jobs import error_of
from collector.wrappers.parents import parent_facet
from collector.wrappers.process import Ending
from lineage.producers.dbt.profiles import read_command
from tests.support.ports import free_port, wait_for
from tests.support.processes import COMMAND, Hopwatch
from tests.support.recordings import FOLDER

pytestmark = pytest.mark.slow
DBT = """#!{python}
import gzip, json, os, pathlib, re, sys, time, uuid
from datetime import UTC, datetime

fate = os.environ.get("FATE")
print("running", *sys.argv[1:], flush=True)
if fate == "refused":
    print("Encountered an error:\\nDatabase Error\\n  postgres://etl:hunter2secret@db refused the login")
    sys.exit(2)
if fate == "hangs":
    time.sleep(60)
pathlib.Path("target").mkdir(exist_ok=True)
invocation = str(uuid.uuid4())
for name in ("manifest", "run_results"):
    text = gzip.open("{recordings}/" + name + ".json.gz", "rt").read()
    artifact = json.loads(re.sub(r"2026-12-25T[\\d:.]+(Z|\\+00:00)", datetime.now(UTC).isoformat(), text))
    artifact["metadata"]["invocation_id"] = invocation
    for result in artifact.get("results", ()):
        result["status"] = "pass" if result["unique_id"].startswith("test.") else "success"
    pathlib.Path("target", name + ".json").write_text(json.dumps(artifact))
"""
PROFILES = """
shop:
  target: "{{ env_var('STAGE', 'prod') }}"
  outputs:
    prod: {type: postgres, host: "{{ env_var('HOST', 'db') }}", port: "{{ '5432' | as_number }}"}
    lake: {type: bigquery}
    hidden: {type: postgres, host: "{{ env_var('DBT_ENV_SECRET_HOST') }}", port: 1}
"""


@pytest.fixture
def shell(tmp_path, migrated_file):
    """Wraps commands in real processes. The `hopwatch` fixture reads the same store, and starts none."""
    shutil.copy(migrated_file, tmp_path / "store.db")
    hopwatch = Hopwatch(tmp_path)
    hopwatch.uses_real_processes = True
    (tmp_path / "dbt").write_text(DBT.format(python=sys.executable, recordings=FOLDER / "dbt_target"))
    (tmp_path / "dbt").chmod(0o755)
    (tmp_path / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    (tmp_path / "profiles.yml").write_text(PROFILES)
    hopwatch.environment |= {"PATH": f"{tmp_path}:/usr/bin:/bin", "HOPWATCH_SPOOL": str(tmp_path / "spool")}
    return hopwatch


def test_a_command_keeps_its_output_and_exit_code_and_its_failure_breaks_its_table(shell, hopwatch):
    script = "cat; echo 'disk full' >&2; exit 7"
    done = shell.run(
        "run", "--job", "load", "--output", "raw.orders", "--", "sh", "-c", script, stdin=b"rows"
    )
    assert (done.returncode, done.stdout, done.stderr) == (7, "rows", "disk full\n")
    shell.run(
        "run", "--job", "sum", "--input", "raw.orders", "--output", "postgres://db:5432/a.b.total", "true"
    )
    (cause,) = hopwatch.json("trace", "total")["causes"]
    assert (cause["job"]["name"], cause["message"]) == ("load", "sh exited with code 7: disk full")
    assert shell.run("run", "--job", "load", "--", "no-such-program").returncode == 127


def test_dbts_refused_login_is_reported_over_the_last_runs_artifacts(shell, hopwatch):
    assert shell.run("dbt", "build", "-s", "tag:nightly").stdout == "running build -s tag:nightly\n"
    trace = hopwatch.json("trace", "fct_order_line")
    assert (trace["status"], trace["dataset"]["namespace"]) == ("healthy", "postgres://db:5432")
    again = hopwatch.run("ingest", "target")
    assert "already stored" in again.stderr
    assert len(hopwatch.json("runs", "dbt-run-shop")["runs"]) == 1

    shell.environment["FATE"] = "refused"
    assert shell.run("dbt", "build", "-s", "tag:nightly").returncode == 2
    trace = hopwatch.json("trace", "fct_order_line")
    assert (trace["status"], "refused the login" in trace["causes"][0]["message"]) == ("broken", True)
    assert trace["rerun"][0]["command"] == "hopwatch dbt build --select tag:nightly --target prod"
    assert "hunter2secret" not in hopwatch.run("export").stdout


def test_a_killed_dbt_is_reported_and_exits_as_a_shell_would(shell, hopwatch):
    options = {"cwd": shell.folder, "env": shell.environment | {"FATE": "hangs"}, "stdout": subprocess.PIPE}
    with subprocess.Popen([COMMAND, "dbt", "build"], **options) as wrapper:
        wrapper.stdout.readline()
        wait_for(lambda: hopwatch.run("export").stdout)
        wrapper.send_signal(signal.SIGTERM)
        assert wrapper.wait(30) == 128 + signal.SIGTERM
    (cause,) = hopwatch.json("trace", "--job", "dbt-run-shop")["causes"]
    assert "killed by signal 15" in cause["message"]


def test_a_report_waits_on_disk_and_goes_out_with_the_next(shell, hopwatch):
    url = f"http://127.0.0.1:{(port := free_port())}"
    done = shell.run(
        "run", "--url", url, "--job", "first", "--", "sh", "-c", "echo password=hunter2secret >&2; false"
    )
    assert (done.returncode, "goes out with the next one" in done.stderr) == (1, True)
    waiting = [gzip.decompress(path.read_bytes()) for path in shell.folder.glob("spool/*/*")]
    assert (len(waiting), b"hunter2secret" in b"".join(waiting)) == (2, False)
    hopwatch.serve(port=port)
    assert shell.run("run", "--url", url, "--job", "second", "true").stderr == ""
    assert [job["job"]["name"] for job in hopwatch.get("jobs")["jobs"]] == ["first", "second"]
    assert not list(shell.folder.glob("spool/*/*"))


def test_no_fault_of_ours_changes_the_result(shell):
    (shell.folder / "spool").touch()
    (shell.folder / "hopwatch.yaml").write_text("not: [valid")
    done = shell.run("dbt", "build")
    assert (done.returncode, done.stdout, "The report is lost" in done.stderr) == (0, "running build\n", True)


def test_commands_that_build_nothing_only_pass_through(shell):
    assert shell.run("dbt", "--no-use-colors", "deps").stdout == "running --no-use-colors deps\n"
    assert not (shell.folder / "spool").exists()


@pytest.mark.parametrize(
    ("line", "environment", "expected"),
    [
        ("build", {}, ("build", "prod", "postgres://db:5432", "")),
        (
            "--log-format json run -s a b --exclude=c",
            {"HOST": "h"},
            ("run", "prod", "postgres://h:5432", "--select a b --exclude c"),
        ),
        ("source freshness -t lake", {}, ("source freshness", "lake", "bigquery", "")),
        (
            "test --selector nightly",
            {"DBT_TARGET": "missing"},
            ("test", "missing", None, "--selector nightly"),
        ),
        ("build", {"STAGE": "hidden", "DBT_ENV_SECRET_HOST": "s"}, ("build", "hidden", None, "")),
        ("build --help", {}, (None, "prod", "postgres://db:5432", "")),
    ],
)
def test_the_target_and_the_selection_are_known_before_dbt_runs(shell, line, environment, expected):
    command = read_command(line.split(), environment, shell.folder)
    told = command.arguments
    assert (told.which, told.target, command.dataset_namespace, told.selection) == expected


def test_the_enclosing_task_is_found_by_either_set_of_variables():
    told = parent_facet({"OPENLINEAGE_PARENT_ID": "https://airflow/d.t/0190"})
    assert told == {"job": {"namespace": "https://airflow", "name": "d.t"}, "run": {"runId": "0190"}}
    context = {"DAG_ID": "d", "TASK_ID": "t", "TRY_NUMBER": "1", "LOGICAL_DATE": "2026-01-01T00:00:00+00:00"}
    variables = {f"AIRFLOW_CTX_{name}": value for name, value in context.items()}
    assert parent_facet(variables) is None
    assert parent_facet(variables | {"AIRFLOW__OPENLINEAGE__NAMESPACE": "a"})["job"]["name"] == "d.t"


def test_a_process_that_the_command_leaves_behind_can_still_write(shell):
    script = "(sleep 3.5; echo late >&2; touch marker) >/dev/null &"
    assert shell.run("run", "--job", "upload", "--", "sh", "-c", script).stderr == "late\n"
    wait_for((shell.folder / "marker").exists)


def test_a_run_that_no_server_hears_of_says_so(hopwatch):
    hopwatch.uses_real_processes = True
    hopwatch.environment["HOPWATCH_SPOOL"] = str(hopwatch.folder / "spool")
    del hopwatch.environment["HOPWATCH_DB"]
    done = hopwatch.run("run", "--job", "load", "--", sys.executable, "-c", "pass")
    assert (done.returncode, "Set HOPWATCH_URL" in done.stderr) == (0, True)


def test_a_title_quotes_postgresqls_error_and_not_the_lines_below_it():
    output = "ERROR:  null value\nDETAIL:  Failing row contains (1, ann@x.org)."
    lines = error_of("psql", Ending(1, "failed", output)).splitlines()
    assert (lines[0], lines[-1]) == (
        "psql failed: ERROR:  null value",
        "DETAIL:  Failing row contains (***).",
    )

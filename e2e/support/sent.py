"""A copy of each event that Airflow and dbt try to send, written by their own client just before it does."""

import json


class Sent:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def added_to(self, settings):
        """The producers' settings, with a file transport ahead of the one that they have."""
        copy = {"type": "file", "log_file_path": str(self.folder / "event"), "priority": 1}
        airflows = json.loads(settings["AIRFLOW__OPENLINEAGE__TRANSPORT"])
        return settings | {
            "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(
                {"type": "composite", "transports": [copy, airflows]}
            ),
            # The client adds OPENLINEAGE_URL to these transports by itself.
            "OPENLINEAGE__TRANSPORT__TYPE": "composite",
            "OPENLINEAGE__TRANSPORT__SORT_TRANSPORTS": "true",
            "OPENLINEAGE__TRANSPORT__TRANSPORTS__COPY": json.dumps(copy),
        }

    def events(self, after=0):
        """In the order of sending, without the first so many."""
        return list(self._by_file(after).values())

    def count(self):
        return len(list(self.folder.iterdir()))

    def open_runs(self):
        """The ids of Airflow's runs that have been reported to start, and whose end is still to come."""
        events = [event for event in self.events() if event["job"]["namespace"] == "airflow"]
        ended = {event["run"]["runId"] for event in events if event["eventType"] != "START"}
        # A task that is stopped by its DAG run's timeout never reports an end.
        timed_out = {
            event["run"]["runId"]
            for event in events
            if _facet(event, "errorMessage").get("message") == "timed_out"
        }
        return {
            event["run"]["runId"]
            for event in events
            if _facet(event, "parent").get("run", {}).get("runId") not in timed_out
        } - ended

    def keep_only(self, is_wanted):
        for path, event in self._by_file().items():
            if not is_wanted(event):
                path.unlink()

    def _by_file(self, after=0):
        texts = {path: path.read_text() for path in sorted(self.folder.iterdir())[after:]}
        # A file without its newline is still being written.
        return {path: json.loads(text) for path, text in texts.items() if text.endswith("\n")}


def _facet(event, name):
    return event["run"].get("facets", {}).get(name, {})

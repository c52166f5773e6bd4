"""An entry in Airflow 3's navigation bar. Airflow 2 ignores it."""

from airflow.plugins_manager import AirflowPlugin

from hopwatch_airflow.compat import conf
from hopwatch_airflow.provider import DEFAULT_UI_URL


class HopwatchPlugin(AirflowPlugin):
    name = "hopwatch"
    # Without a `url_route` it opens in a tab of its own. Hopwatch's pages refuse to be framed.
    external_views = [
        {
            "name": "Hopwatch",
            "href": conf.get("hopwatch", "ui_url", fallback=DEFAULT_UI_URL),
            "destination": "nav",
            # At the top level, Airflow 3.3 draws an external link as a button that does nothing.
            "category": "browse",
        }
    ]

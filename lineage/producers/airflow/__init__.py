"""All that Hopwatch knows of Airflow."""

"""All that Hopwatch knows of dbt."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/shop"
INTEGRATION = ROOT / "integrations/airflow"

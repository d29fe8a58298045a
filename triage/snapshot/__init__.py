"""What has been read from Airflow, and what depends on what."""

"""Dagster's and Airflow's spellings, translated to native definitions."""

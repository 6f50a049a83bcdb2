"""PostgreSQL, S3 and an authenticated MLflow on loopback, set up as the chart sets them up."""

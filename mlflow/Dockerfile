# The tracking server. Build it from the repository's root, or with `make images`.

# Debian or Ubuntu, with Python 3.11 or later as `python3` and its `pip`.
ARG BASE=python:3.11-slim-bookworm

FROM $BASE
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home mlflow
# The same versions as the steps have.
COPY constraints.txt /opt/mlflow/
RUN pip install --no-cache-dir --constraint /opt/mlflow/constraints.txt \
    'mlflow[auth]' 'psycopg[binary]' boto3

# The server makes no call of its own, and does not start the job runners, which take 2 GB.
ENV MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI="" \
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false \
    HOME=/tmp PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /tmp
EXPOSE 5000
# It does not start until it is given a password and a secret key.
CMD ["mlflow", "server", "--host", "0.0.0.0", "--port", "5000", "--app-name", "basic-auth"]

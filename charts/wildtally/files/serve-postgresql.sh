#!/bin/sh
# Start PostgreSQL with a role and a database each for MLflow and Optuna. Arguments go to postgres.
# The superuser has no password, so it can enter only by the socket in PGHOST, inside the pod.
set -eu

if [ ! -d "$PGDATA" ]; then
    # Made aside, so that an interrupted first start leaves nothing half-made in its place.
    rm -rf "$PGDATA.new"
    initdb --pgdata "$PGDATA.new" --username postgres --encoding UTF8 --locale C.UTF-8 \
        --data-checksums --auth-local trust --auth-host scram-sha-256 --no-instructions
    echo "host all all all scram-sha-256" >> "$PGDATA.new/pg_hba.conf"
    mv "$PGDATA.new" "$PGDATA"
fi
# Kubernetes opens a volume to the pod's group, which PostgreSQL refuses.
chmod 0700 "$PGDATA"

provide() {
    DATABASE=$1 ROLE=$2 PASSWORD=$3 \
        psql --no-psqlrc --quiet --username postgres --file "$(dirname "$0")/roles.sql"
}
pg_ctl start --timeout 1800 --options "-h '' -k '$PGHOST'"
provide "$MLFLOW_DATABASE" "$MLFLOW_USER" "$MLFLOW_PASSWORD"
provide "$OPTUNA_DATABASE" "$OPTUNA_USER" "$OPTUNA_PASSWORD"
pg_ctl stop

unset MLFLOW_PASSWORD OPTUNA_PASSWORD
exec postgres -k "$PGHOST" "$@"

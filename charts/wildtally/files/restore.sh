#!/bin/sh
# Replace both databases with the backup in the given folder. Run it in PostgreSQL's pod.
set -eu

backup=${1:-}
if [ ! -f "$backup/mlflow.dump" ] || [ ! -f "$backup/optuna.dump" ]; then
    echo "Name a folder that holds mlflow.dump and optuna.dump. The backups are:" >&2
    ls -d "$BACKUPS"/*Z >&2
    exit 2
fi

export PGUSER=postgres PGOPTIONS="-c client_min_messages=warning"
load() {
    dropdb --if-exists "$2_restoring"
    createdb --owner "$3" "$2_restoring"
    pg_restore --exit-on-error --no-owner --role "$3" --dbname "$2_restoring" "$backup/$1.dump"
}
# Nothing is replaced until both dumps have loaded.
load mlflow "$MLFLOW_DATABASE" "$MLFLOW_USER"
load optuna "$OPTUNA_DATABASE" "$OPTUNA_USER"

# Renaming refuses a database that is in use, and the transaction then leaves both as they were.
replaced=replaced_$(date -u +%Y%m%d_%H%M%S)
for database in "$MLFLOW_DATABASE" "$OPTUNA_DATABASE"; do
    echo "REVOKE ALL ON DATABASE \"${database}_restoring\" FROM PUBLIC;"
    echo "ALTER DATABASE \"$database\" RENAME TO \"${database}_$replaced\";"
    echo "ALTER DATABASE \"${database}_restoring\" RENAME TO \"$database\";"
done | psql --no-psqlrc --quiet --set ON_ERROR_STOP=on --single-transaction --file - || {
    echo "Nothing was replaced. Stop MLflow and any search, and try again." >&2
    exit 1
}
echo "Restored $backup. What it replaced is kept, for you to drop, as" \
    "${MLFLOW_DATABASE}_$replaced and ${OPTUNA_DATABASE}_$replaced."

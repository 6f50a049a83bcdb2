#!/bin/sh
# Dump both databases into a folder of BACKUPS named for the time, and keep the newest KEEP.
set -eu
cd "$BACKUPS"

name=$(date -u +%Y%m%dT%H%M%SZ)
partial=$(mktemp -d .partial-XXXXXX)
trap 'rm -rf "$partial"' EXIT
dump() {
    PGPASSWORD=$4 pg_dump --format custom --file "$partial/$1.dump" --dbname "$2" --username "$3"
}
dump mlflow "$MLFLOW_DATABASE" "$MLFLOW_USER" "$MLFLOW_PASSWORD"
dump optuna "$OPTUNA_DATABASE" "$OPTUNA_USER" "$OPTUNA_PASSWORD"
mv -T "$partial" "$name"
echo "Wrote the backup $name"

# Only after a success, so that failures never use up the good backups.
printf '%s\n' 2???????T??????Z | sort -r | tail -n "+$((KEEP + 1))" | xargs rm -rf
find . -maxdepth 1 -name '.partial-*' -mtime +0 -exec rm -rf {} +

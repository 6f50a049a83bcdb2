apiVersion: v2
name: wildtally
description: MLflow, PostgreSQL and an S3 store for wildtally's Kubeflow pipelines, with the season on a calendar
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.31.0-0"

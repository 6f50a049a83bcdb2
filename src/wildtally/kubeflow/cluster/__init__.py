"""Pipelines on a Kubeflow server: registered, submitted, followed and scheduled."""

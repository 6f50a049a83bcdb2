apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - https://github.com/kubeflow/pipelines//manifests/kustomize/env/platform-agnostic?ref=2.17.0
patches:
  # Kubeflow refuses a run whose service account is neither its default nor listed here.
  - target: {kind: Deployment, name: ml-pipeline}
    patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: ml-pipeline}
      spec:
        template:
          spec:
            containers:
              - name: ml-pipeline-api-server
                env:
                  - {name: ALLOWEDSERVICEACCOUNTS, value: wildtally-steps}
  - path: retries.yaml

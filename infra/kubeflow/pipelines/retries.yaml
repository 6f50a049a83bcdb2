# A task that asks for retries gets them whatever the cause, and no other task gets any.
# As it comes, Kubeflow 2.16 does not retry a deleted pod, and 2.17 does not retry a failed one.
apiVersion: v1
kind: ConfigMap
metadata: {name: workflow-controller-configmap}
data:
  workflowDefaults: |
    spec:
      ttlStrategy: {secondsAfterCompletion: 86400}
      templateDefaults:
        retryStrategy: {limit: "0", retryPolicy: Always}

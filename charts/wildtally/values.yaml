# docs/deployment.md explains each setting. There are no passwords here: they are generated, or
# come from the Secret that an `existingSecret` names.

# Recurring `season` runs. Each needs name, cron (five fields) and study_uri, and may have
# overrides (a list of key=value), output_uri, season, gpus and enabled.
schedules: []

kubeflow:
  sync: true # register the pipelines and reconcile the schedules
  multiUser: false
  url: "" # the API; blank is the ml-pipeline Service
  browserUrl: "" # the UI, for links

steps:
  image: "" # blank is wildtally:APP_VERSION
  serviceAccount: "" # blank is the chart's own, or default-editor on multi-user Kubeflow
  existingSecret: ""
  cpus: 4 # the most that one step uses
  tolerations: []
  nodeSelector: {}
  fp32: false # count in full precision on every node

mlflow:
  bundled: true
  external: {url: ""}
  existingSecret: "" # admin-password, secret-key, steps-username, steps-password
  image: "" # blank is wildtally-mlflow:APP_VERSION
  workers: 2
  allowedHosts: [] # besides the Service's names, localhost and the ingress
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {memory: 2Gi}

postgresql:
  bundled: true
  external: {host: "", port: 5432, sslMode: require}
  existingSecret: "" # mlflow-password, optuna-password
  mlflow: {database: mlflow, user: mlflow}
  optuna: {database: optuna, user: optuna}
  image: postgres:17
  storage: {size: 10Gi, className: "", existingClaim: ""}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  backup: # of both databases, and of MLflow's files in the bundled store
    enabled: true
    cron: "17 3 * * *" # UTC
    keep: 14
    storage: {size: 10Gi, className: "", existingClaim: ""}

s3:
  bundled: true
  external: {endpoint: ""} # blank is AWS
  existingSecret: "" # access-key-id, secret-access-key
  bucket: wildtally
  region: us-east-1
  image: chrislusf/seaweedfs:4.18
  storage: {size: 100Gi, className: "", existingClaim: ""}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

# A host turns the ingress on. It always uses TLS.
ingress:
  mlflowHost: ""
  s3Host: ""
  tlsSecret: ""
  className: ""
  annotations: {}

networkPolicy:
  enabled: true
  alsoFrom: [] # peers that may reach MLflow and S3 besides the steps, such as the ingress controller

# For the chart's own pods.
imagePullPolicy: IfNotPresent
imagePullSecrets: []
nodeSelector: {}
tolerations: []
serviceAccountAnnotations: {} # of MLflow's and the steps' accounts, for workload identity

# Where the bundled services are reached, if not by their Services' names.
serviceHosts: {mlflow: "", postgresql: "", s3: ""}

# Build the image from the project's Dockerfile, and push it to a registry of your own.
image:
  repository: stream-nb
  tag: latest
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required, as HOST:PORT with commas between several.
brokers: ""

# A Secret that you make. It is mounted at /run/secrets/stream-nb, so no secret is in the environment.
secret:
  name: stream-nb
  # Each of these keys holds the option of that name. Others: tag-token, kafka-option, schema-registry.
  # Only the API gets the tokens.
  options: [store, api-token]
  # Further keys to mount, such as a CA certificate that kafka-option names.
  files: []

# Options for all three parts, named as on the command line. A repeatable one takes a list.
settings: {}
#  model: ws-{workspace}
#  target: [team]

learner:
  enabled: true
  replicas: 1
  topic: feedback
  settings: {}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 2Gi}
  # Needs KEDA. More replicas than the topic has partitions would be idle.
  keda: {enabled: false, maxReplicas: 8, lag: 10000, metadata: {}, authentication: ""}

tagger:
  enabled: true
  replicas: 2
  topic: messages
  outputTopic: tagged
  settings: {}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 2Gi}
  keda: {enabled: false, maxReplicas: 8, lag: 1000, metadata: {}, authentication: ""}

api:
  enabled: true
  replicas: 2
  settings: {}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}

# For every pod.
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

monitoring:
  # These two need the Prometheus operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For those three, where the operator selects by label.
  labels: {}

{{- $commands := dict "learner" (list "worker" "learn") "tagger" (list "worker" "tag") "api" (list "serve") }}
{{- range $part, $command := $commands }}
{{- $own := index $.Values $part }}
{{- if $own.enabled }}
{{- $name := printf "%s-%s" (include "stream-nb.name" $) $part }}
{{- $labels := printf "%s\napp.kubernetes.io/component: %s" (include "stream-nb.labels" $) $part }}
{{- $isApi := eq $part "api" }}
{{- $port := ternary 8000 9464 $isApi }}
{{- $scales := dig "keda" "enabled" false $own }}
{{- $secrets := $.Values.secret.options }}
{{- $settings := dict "listen" "0.0.0.0:8000" }}
{{- if not $isApi }}
{{- $secrets = without $secrets "api-token" "tag-token" }}
{{- $brokers := required "Set brokers to your Kafka's HOST:PORT." $.Values.brokers }}
{{- $settings = dict "metrics-listen" "0.0.0.0:9464" "brokers" $brokers "topic" $own.topic "group" (printf "%s.%s" $.Release.Namespace $name) }}
{{- with $own.outputTopic }}{{ $_ := set $settings "output-topic" . }}{{ end }}
{{- else if not (has "api-token" $secrets) }}
{{- fail "The API needs api-token in secret.options. Add it, or set api.enabled to false." }}
{{- end }}
{{- range list $.Values.settings $own.settings }}{{ range $option, $value := . }}{{ $_ := set $settings $option $value }}{{ end }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if not $scales }}
  replicas: {{ $own.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{ toJson $.Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      # Their variables could be taken for options.
      enableServiceLinks: false
      # A worker finishes its batch before it stops.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      tolerations: {{ toJson $.Values.tolerations }}
      affinity: {{ toJson $.Values.affinity }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ $part }}
          image: {{ printf "%s:%s" $.Values.image.repository $.Values.image.tag | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [stream-nb]
          args: {{ toJson $command }}
          env:
            - {name: HOME, value: /tmp}
            {{- range $option, $value := $settings }}
            - name: STREAM_NB_{{ $option | upper | replace "-" "_" }}
              value: {{ include "stream-nb.value" $value }}
            {{- end }}
            {{- range $secrets }}
            - name: STREAM_NB_{{ . | upper | replace "-" "_" }}_FILE
              value: /run/secrets/stream-nb/{{ . }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ $port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /run/secrets/stream-nb, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: scratch
          emptyDir: {}
        - name: secrets
          secret:
            secretName: {{ quote $.Values.secret.name }}
            defaultMode: 0440
            items:
              {{- range concat $secrets $.Values.secret.files }}
              - {key: {{ quote . }}, path: {{ quote . }}}
              {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if not $isApi }}
  clusterIP: None
  # A worker's metrics matter most while it is not ready.
  publishNotReadyAddresses: true
  {{- end }}
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: http, port: {{ $port }}, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- if $scales }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ $own.replicas }}
  maxReplicaCount: {{ $own.keda.maxReplicas }}
  triggers:
    - type: kafka
      {{- $watched := dict "bootstrapServers" $settings.brokers "consumerGroup" $settings.group "topic" $settings.topic }}
      {{- $watched = merge $watched (dict "lagThreshold" (toJson $own.keda.lag) "offsetResetPolicy" "earliest") }}
      metadata: {{ mergeOverwrite $watched $own.keda.metadata | toJson }}
      {{- with $own.keda.authentication }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}

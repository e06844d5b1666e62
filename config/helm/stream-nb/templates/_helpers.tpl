{{- define "stream-nb.name" -}}
{{ ternary .Release.Name (printf "%s-stream-nb" .Release.Name) (contains "stream-nb" .Release.Name) | trunc 54 | trimSuffix "-" }}
{{- end }}

{{- define "stream-nb.labels" -}}
app.kubernetes.io/name: stream-nb
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* An option's value, as its variable takes it. Kubernetes would expand a single dollar sign. */}}
{{- define "stream-nb.value" -}}
{{- $text := kindIs "string" . | ternary . (toJson .) }}
{{- if kindIs "slice" . }}{{ $text = join "\n" . }}{{ end }}
{{- $text | replace "$" "$$" | quote }}
{{- end }}

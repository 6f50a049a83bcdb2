{{- define "wildtally.secretName" -}}
{{- $root := index . 0 }}{{ $part := index . 1 -}}
{{ (get $root.Values $part).existingSecret | default (ternary "wildtally" (print "wildtally-" $part) (eq $part "steps")) }}
{{- end }}

{{/* An environment variable from a Secret. Takes the root, the variable, the part and the key. */}}
{{- define "wildtally.secretVariable" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: {name: {{ include "wildtally.secretName" (list (index . 0) (index . 2)) | quote }}, key: {{ index . 3 }}}
{{- end }}

{{/*
Sets .credentials.PART.KEY, once for all templates: from the Secret in the cluster where there is
one, and otherwise at random. A part that needs no Secret is left empty.
*/}}
{{- define "wildtally.loadCredentials" -}}
{{- if not (hasKey . "credentials") }}
  {{- include "wildtally.refuseConflicts" . }}
  {{- $keys := dict
    "mlflow" (concat (list "steps-username" "steps-password") (ternary (list "admin-password" "secret-key") list .Values.mlflow.bundled))
    "postgresql" (concat (list "optuna-password") (ternary (list "mlflow-password") list (or .Values.mlflow.bundled .Values.postgresql.bundled)))
    "s3" (list "access-key-id" "secret-access-key") }}
  {{- $credentials := dict }}
  {{- range $part, $needed := $keys }}
    {{- $settings := get $.Values $part }}
    {{- $name := include "wildtally.secretName" (list $ $part) }}
    {{- $found := dict }}
    {{- if or $settings.bundled $settings.existingSecret }}
      {{- $secret := lookup "v1" "Secret" $.Release.Namespace $name }}
      {{- range $key := $needed }}
        {{- $value := dig "data" $key "" $secret | b64dec }}
        {{- if not $settings.existingSecret }}
          {{- $value = $value | default (ternary "wildtally" (randAlphaNum 32) (eq $key "steps-username")) }}
        {{- else if and (not $value) (or $secret (not $.Values.steps.existingSecret)) }}
          {{- fail (printf "%s.existingSecret: found no %s in a Secret %s in the namespace %s. Create it first. To render without a cluster, name steps.existingSecret too." $part $key $name $.Release.Namespace) }}
        {{- else if ne $value (trim $value) }}
          {{- fail (printf "%s in the Secret %s begins or ends with a space or a line break. Write it with printf, or with --from-literal." $key $name) }}
        {{- end }}
        {{- if and $value (eq $part "mlflow") $settings.bundled (hasSuffix "password" $key) (lt (len $value) 12) }}
          {{- fail (printf "%s in the Secret %s is too short: MLflow needs 12 characters." $key $name) }}
        {{- end }}
        {{- if and $settings.bundled (eq $key "steps-username") (eq $value "admin") }}
          {{- fail (printf "steps-username in the Secret %s cannot be admin." $name) }}
        {{- end }}
        {{- $_ := set $found $key $value }}
      {{- end }}
    {{- end }}
    {{- $_ := set $credentials $part $found }}
  {{- end }}
  {{- $_ := set . "credentials" $credentials }}
{{- end }}
{{- end }}

{{/* Servers take their passwords and scripts when they start, so a change must restart them. */}}
{{- define "wildtally.restartOnChange" -}}
{{- include "wildtally.loadCredentials" . -}}
wildtally/inputs: {{ list .credentials (.Files.Glob "files/*").AsConfig | toJson | sha256sum | trunc 16 | quote }}
{{- end }}

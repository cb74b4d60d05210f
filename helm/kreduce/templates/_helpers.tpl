{{- define "kreduce.name" -}}
{{- ternary .Release.Name (printf "%s-kreduce" .Release.Name) (contains "kreduce" .Release.Name) -}}
{{- end }}

{{/* For objects outside the release's namespace, where two releases could meet. */}}
{{- define "kreduce.qualifiedName" -}}
{{ include "kreduce.name" . }}:{{ .Release.Namespace }}
{{- end }}

{{- define "kreduce.image" -}}
{{ .Values.image.repository }}:{{ kindIs "float64" .Values.image.tag | ternary (int64 .Values.image.tag) .Values.image.tag }}
{{- end }}

{{- define "kreduce.selector" -}}
app.kubernetes.io/name: kreduce
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "kreduce.labels" -}}
{{ include "kreduce.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Not empty if the CRD is this release's to write: kubectl or another release may have made it. */}}
{{- define "kreduce.ownsCrd" -}}
{{- if .Values.crd.install }}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "mapreducejobs.kreduce.dev" }}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $crd }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $crd }}
{{- if or (not $crd) (and (eq $name .Release.Name) (eq $namespace .Release.Namespace)) }}true{{ end }}
{{- end }}
{{- end }}

{{/* Not empty if several operator pods run. */}}
{{- define "kreduce.hasStandby" -}}
{{- if gt (int (.Values.replicas | default 1)) 1 }}true{{ end }}
{{- end }}

{{/* Autopilot gives a pod 1Gi of disk for its spills, unless it asks for more: up to 10Gi. */}}
{{- define "kreduce.workerResources" -}}
{{- $resources := deepCopy (.Values.worker.resources | default dict) }}
{{- $isAutopilot := .Capabilities.APIVersions.Has "auto.gke.io/v1/AllowlistedWorkload" }}
{{- if and $isAutopilot (not (contains "ephemeral-storage" (toJson $resources))) }}
{{- $resources = merge $resources (dict "requests" (dict "ephemeral-storage" "10Gi")) }}
{{- end }}
{{- toJson $resources }}
{{- end }}

{{/* Read by kreduce_operator.controller.config. */}}
{{- define "kreduce.config" -}}
{{- dict
  "name" (include "kreduce.name" .)
  "namespace" .Release.Namespace
  "namespaces" .Values.namespaces
  "image" (.Values.worker.image | default (include "kreduce.image" .))
  "pullPolicy" .Values.image.pullPolicy
  "resources" (include "kreduce.workerResources" . | fromJson)
  "template" .Values.worker.template
  "className" .Values.storage.className
  "accessMode" .Values.storage.accessMode
  "logFormat" .Values.logFormat
  "operatorSelector" (ternary (include "kreduce.selector" . | replace ": " "=" | replace "\n" ",") "" (eq (include "kreduce.hasStandby" .) "true"))
  | toJson }}
{{- end }}

{{- /* For the command's helper pod, which is made with the user's own rights. Every user may read
it, so of worker.template it has only what places a pod or refers to other objects. */}}
{{- $given := dig "spec" dict .Values.worker.template }}
{{- $spec := pick $given "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "securityContext" "serviceAccountName" "volumes" }}
{{- range $given.containers }}
{{- if eq .name "worker" }}
{{- $env := list }}
{{- range .env }}
{{- if or .valueFrom (has .name (list "AWS_REGION" "AWS_DEFAULT_REGION" "AWS_ENDPOINT_URL")) }}
{{- $env = append $env . }}
{{- end }}
{{- end }}
{{- $_ := set $spec "containers" (list (set (pick . "name" "envFrom" "volumeMounts") "env" $env)) }}
{{- end }}
{{- end }}
{{- $metadata := pick (dig "metadata" dict .Values.worker.template) "labels" }}
{{- $config := set (include "kreduce.config" . | fromJson) "template" (dict "metadata" $metadata "spec" $spec) }}
{{- range .Values.namespaces | default (list "kube-public") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kreduce-defaults
  namespace: {{ quote . }}
  labels: {{- include "kreduce.labels" $ | nindent 4 }}
data:
  config: {{ toJson $config | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kreduce-defaults
  namespace: {{ quote . }}
  labels: {{- include "kreduce.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kreduce-defaults], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kreduce-defaults
  namespace: {{ quote . }}
  labels: {{- include "kreduce.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kreduce-defaults}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}

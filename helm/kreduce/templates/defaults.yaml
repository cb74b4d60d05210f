{{- /* For `kreduce cp`, which makes claims and pods with the user's own rights. Every user may read
it, so of worker.template it has only what decides where a pod runs, and as whom. */}}
{{- $config := include "kreduce.config" . | fromJson }}
{{- $placement := pick (dig "spec" dict .Values.worker.template) "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "securityContext" }}
{{- $_ := set $config "template" (dict "spec" $placement) }}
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

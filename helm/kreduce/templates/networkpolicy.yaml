{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "kreduce.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kreduce.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "kreduce.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: grpc}]
      from:
        - podSelector:
            matchExpressions: [{key: kreduce.dev/job-uid, operator: Exists}]
          {{- with .Values.namespaces }}
          namespaceSelector:
            matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
          {{- else }}
          namespaceSelector: {}
          {{- end }}
    - ports: [{port: metrics}]
      from: {{ toJson .Values.networkPolicy.metricsFrom }}
{{- end }}

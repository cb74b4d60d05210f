{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "kreduce.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kreduce.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "kreduce.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}

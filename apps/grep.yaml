apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: grep
spec:
  app: grep
  params:
    pattern: "Holmes"
  input:
    paths: ["books/*.txt"]
  output:
    path: matches

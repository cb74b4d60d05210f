apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: dedupe
spec:
  app: dedupe
  input:
    paths: [documents]
  output:
    path: deduped

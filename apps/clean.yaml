apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: clean
spec:
  app: clean
  input:
    paths: [documents]
  output:
    path: cleaned

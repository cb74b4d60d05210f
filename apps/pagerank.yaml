apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: pagerank
spec:
  app: pagerank
  input:
    paths: [links]
  output:
    path: ranks

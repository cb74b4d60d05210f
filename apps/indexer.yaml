apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: indexer
spec:
  app: indexer
  input:
    paths: ["books/*.txt"]
  output:
    path: index
    separator: " "

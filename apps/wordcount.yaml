apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: wordcount
spec:
  app: wordcount
  input:
    paths: ["books/*.txt"]
  output:
    path: counts

apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: sort
spec:
  app: sort
  input:
    paths: ["books/*.txt"]
  output:
    path: sorted

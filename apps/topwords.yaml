apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: topwords
spec:
  app: topwords
  params:
    top: "10"
  input:
    paths: ["books/*.txt"]
  output:
    path: topwords

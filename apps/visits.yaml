apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: visits
spec:
  app: visits
  maxBadRecords: "1%"
  input:
    paths: ["logs/*.gz"]
  output:
    path: visits

apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: tfidf
spec:
  app: tfidf
  input:
    paths: [books]
  output:
    path: tfidf

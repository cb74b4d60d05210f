apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: embed
spec:
  app: embed
  requirements: [onnxruntime, "tokenizers>=1"]
  params:
    model: /data/models/all-MiniLM-L6-v2
  input:
    paths: [documents]
  output:
    path: vectors

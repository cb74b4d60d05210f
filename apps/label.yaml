apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: label
spec:
  app: label
  params:
    url: http://vllm:8000/v1
    model: Qwen/Qwen3-8B
    labels: praise, complaint, question
  steps:
    label:
      rate: 3000/min
  input:
    paths: [documents]
  output:
    path: labelled

apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: join
spec:
  app: join
  params:
    "on": customer_id
  input:
    paths: [customers.csv, orders]
  output:
    path: joined

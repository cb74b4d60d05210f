apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: crawl
spec:
  app: crawl
  maxBadRecords: "1%"
  input:
    paths: ["crawl/*.warc.gz"]
  output:
    path: pages

# Counts the words of the licence texts that lie in the image, so it needs no data of yours.
apiVersion: kreduce.dev/v1
kind: MapReduceJob
metadata:
  name: wordcount
spec:
  app: wordcount
  input:
    paths: [/usr/share/common-licenses]
    splitSize: 64Ki # small, to show several map tasks
  output:
    path: licence-words # on the claim kreduce-data, which is made if it is missing
    overwrite: true
  workers: 2
  reducers: 2

# `make e2e` builds this before the tests, which must not call a package index.
FROM kreduce:dev
RUN pip install --no-cache-dir --constraint /opt/kreduce/constraints.txt pandas

# One image serves as operator and worker.

# Lists the dependencies, so that their layer is rebuilt only when the list changes.
FROM python:3.13-slim AS requirements
# The package's extras that the image gets: all, or a list such as "delta,duckdb", or "" for none.
# `all` leaves out what is for a laptop: with `aws`, a pod would follow a stray AWS_PROFILE.
ARG EXTRAS=all
COPY pyproject.toml /
RUN python -c "import sys, tomllib; \
project = tomllib.load(open('/pyproject.toml', 'rb'))['project']; \
extras = project['optional-dependencies']; \
names = sys.argv[1].replace(',', ' ').split(); \
names = sorted(extras.keys() - {'aws', 'dev'}) if names == ['all'] else names; \
unknown = [name for name in names if name not in extras]; \
unknown and sys.exit(f'EXTRAS: kreduce has no extra {unknown[0]}, only {sorted(extras)}'); \
print(*project['dependencies'], *(each for name in names for each in extras[name]), sep='\n')" \
    "$EXTRAS" >/requirements.txt

FROM python:3.13-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
RUN pip install --no-cache-dir "setuptools>=77" "Cython>=3.1"
WORKDIR /src
COPY . .
RUN pip wheel --no-deps --no-build-isolation --wheel-dir /wheels .

FROM python:3.13-slim
# Debian 13 keeps names such as US/Eastern and Asia/Calcutta in a package that the base lacks.
RUN test -e /usr/share/zoneinfo/US/Eastern || { apt-get update \
    && apt-get install -y --no-install-recommends tzdata-legacy && rm -rf /var/lib/apt/lists/*; }
COPY --from=requirements /requirements.txt /opt/kreduce/
COPY constraints.txt /opt/kreduce/
# The base image has no .pyc files, and a worker may not write them: each start would compile.
RUN pip install --no-cache-dir -r /opt/kreduce/requirements.txt -c /opt/kreduce/constraints.txt \
    && python -m compileall -q -j 0 -x '/(site-packages|test)/' /usr/local/lib/python3.13 \
    && useradd --uid 65532 --home-dir /tmp --no-create-home kreduce
COPY --from=build /wheels /opt/kreduce/
RUN pip install --no-cache-dir --no-deps /opt/kreduce/*.whl && install -d -o 65532 /opt/packages
# Where `RUN pip install` puts packages in an image built on this one.
ENV PYTHONUSERBASE=/opt/packages PATH=$PATH:/opt/packages/bin PYTHONUNBUFFERED=1
# Pods run as user 65532 whatever stands here, so an image on top of this one may switch to root.
USER 65532:65532
CMD ["kreduce", "--help"]

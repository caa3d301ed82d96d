# Build from the repository's root: docker build -f deploy/Dockerfile -t locksight:0.1.0 .
FROM python:3.11-slim-bookworm AS base

FROM base AS build
WORKDIR /src
COPY deploy/requirements.txt .
RUN python -m venv /opt/locksight \
    && /opt/locksight/bin/pip install --no-cache-dir --no-deps -r requirements.txt
COPY pyproject.toml README.md app.yml ./
COPY bot bot
COPY rules rules
RUN /opt/locksight/bin/pip install --no-cache-dir --no-deps . && /opt/locksight/bin/pip check

FROM base
# Debian keeps only the latest version of a package, so a pin here would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-log-init --home-dir /data locksight \
    && install -d -o locksight -g locksight -m 700 /data /cache
COPY --from=build /opt/locksight /opt/locksight
ENV PATH=/opt/locksight/bin:$PATH LOCKSIGHT_DATA_DIR=/data LOCKSIGHT_CACHE_DIR=/cache
USER 10001:10001
WORKDIR /data
VOLUME ["/data", "/cache"]
EXPOSE 8000
HEALTHCHECK --start-period=30s --timeout=10s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
# tini reaps the children of an analysis that was killed.
ENTRYPOINT ["tini", "--", "locksight"]
CMD ["serve", "--host", "0.0.0.0"]

# One image for the scheduler, the workers and the command. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t dask-mom:0.1.0 .
FROM python:3.11.14-slim-bookworm AS build
RUN python -m venv /opt/venv
COPY deploy/requirements.txt /src/
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps --requirement /src/requirements.txt
COPY pyproject.toml README.md LICENSE /src/
COPY dask_mom /src/dask_mom
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps /src && /opt/venv/bin/pip check

FROM python:3.11.14-slim-bookworm
COPY --from=build /opt/venv /opt/venv
COPY deploy/tls.yaml /etc/dask-mom/tls.yaml
# /tmp is all that has to be writable. It takes the compiled kernels and the workers' disk cache.
ENV PATH=/opt/venv/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
WORKDIR /data
CMD ["dask-mom", "--help"]

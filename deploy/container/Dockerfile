# From the root of the repository:
#
#   docker build -f deploy/container/Dockerfile -t sigsift:local .
#   docker build -f deploy/container/Dockerfile -t sigsift-cuda:local --build-arg TORCH=cuda .

ARG TORCH=cpu

FROM python:3.11-slim-bookworm AS base

FROM base AS tools
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 VIRTUAL_ENV=/opt/sigsift
RUN pip install --no-cache-dir uv && uv venv /opt/sigsift
WORKDIR /src
COPY pyproject.toml ./

# Dependencies get a layer of their own, so a change of source does not fetch torch again.
FROM tools AS torch-cpu
RUN uv pip install --torch-backend cpu --requirements pyproject.toml

# PyPI's torch includes the CUDA libraries. The driver comes from the host.
FROM tools AS torch-cuda
RUN uv pip install --requirements pyproject.toml

FROM torch-${TORCH} AS build
COPY README.md ./
COPY sigsift sigsift
RUN uv pip install --no-deps .

FROM base
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin sigsift \
    && install --directory --owner sigsift --group sigsift /var/lib/sigsift /var/cache/sigsift
COPY --from=build /opt/sigsift /opt/sigsift

# The daemon writes only to /var/lib/sigsift, /var/cache/sigsift and /tmp, so the root can be read-only.
ENV PATH=/opt/sigsift/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/sigsift/numba \
    CUDA_CACHE_PATH=/var/cache/sigsift/cuda
USER 10001:10001
WORKDIR /var/lib/sigsift
EXPOSE 9464
ENTRYPOINT ["sigsift"]
CMD ["run", "--config", "/etc/sigsift/sigsift.toml"]

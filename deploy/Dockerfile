# Build from the source folder: docker build -f deploy/Dockerfile -t monitord .
FROM python:3.11-slim-bookworm AS build
# requirements-das.txt adds the readers of DAS files.
ARG REQUIREMENTS=requirements.txt
COPY deploy/${REQUIREMENTS} /source/requirements.txt
RUN python -m venv /opt/monitord \
    && /opt/monitord/bin/pip install --no-cache-dir --require-hashes -r /source/requirements.txt
COPY pyproject.toml README.md LICENSE /source/
COPY monitord /source/monitord
COPY models /source/models
RUN /opt/monitord/bin/pip install --no-cache-dir --no-deps /source

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl libportaudio2 \
    && rm -r /var/lib/apt/lists/* \
    && useradd --uid 10001 --groups audio,dialout --home-dir /var/lib/monitord monitord \
    && install -d -o monitord -g monitord /var/lib/monitord /var/cache/monitord
COPY --from=build /opt/monitord /opt/monitord
ENV PATH=/opt/monitord/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/monitord/numba \
    MPLCONFIGDIR=/var/cache/monitord/matplotlib \
    XDG_CACHE_HOME=/var/cache/monitord
USER monitord
WORKDIR /var/lib/monitord
VOLUME ["/var/lib/monitord", "/var/cache/monitord"]
EXPOSE 5556 9464
ENTRYPOINT ["monitord"]
CMD ["run", "/etc/monitord/monitord.toml"]

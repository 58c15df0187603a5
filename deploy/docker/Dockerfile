# One image for the node and for CPU and GPU workers. Build it from the top of the checkout:
#   docker build -f deploy/docker/Dockerfile -t breastrisk .
# pyjpegls has no wheel and is compiled, so the full image builds and the slim one runs.
FROM python:3.14 AS build
COPY setup.cfg pyproject.toml README.md LICENSE /src/
COPY engine /src/engine
COPY training /src/training
COPY node /src/node
RUN python -m venv /opt/breastrisk && /opt/breastrisk/bin/pip install --no-cache-dir /src

FROM python:3.14-slim
COPY --from=build /opt/breastrisk /opt/breastrisk
RUN useradd --system --create-home --uid 900 breastrisk \
    && install -d -o breastrisk -m 700 /data

USER breastrisk
ENV PATH=/opt/breastrisk/bin:$PATH BREASTRISK_DATA=/data
EXPOSE 11112 12112
ENTRYPOINT ["breastrisk"]
CMD ["serve"]

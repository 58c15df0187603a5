# One image for the node and for CPU and GPU workers. Build it from the top of the checkout:
#   docker build -f deploy/docker/Dockerfile -t breastrisk .
FROM python:3.12-slim

COPY setup.cfg pyproject.toml README.md LICENSE /src/
COPY engine /src/engine
COPY training /src/training
COPY node /src/node
RUN pip install --no-cache-dir /src \
    && rm -r /src \
    && useradd --system --create-home --uid 900 breastrisk \
    && install -d -o breastrisk -m 700 /data

USER breastrisk
ENV BREASTRISK_DATA=/data
EXPOSE 11112 12112
ENTRYPOINT ["breastrisk"]
CMD ["serve"]

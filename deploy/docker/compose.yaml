# A node with Redis, extra workers, and Orthanc as the PACS. Beside this file, write a .env that sets
# REDIS_PASSWORD, CONSOLE_PASSWORD and ORTHANC_PASSWORD (letters and digits), then:
#   docker compose up --build                    the node and its own two workers
#   docker compose --profile cpu up --build      and one more on the CPU; --profile gpu for one on a GPU
# Ports are published on loopback only. Send studies to Orthanc, which forwards breast studies to the node.

x-breastrisk: &breastrisk
  image: breastrisk
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  init: true
  restart: unless-stopped
  depends_on: [redis]
  environment:
    BREASTRISK_CONFIG: /etc/breastrisk/site.toml
    BREASTRISK_BROKER: redis://:${REDIS_PASSWORD:?}@redis:6379/0
    BREASTRISK_CONSOLE__PASSWORD: ${CONSOLE_PASSWORD:?}
  volumes:
    - data:/data
    - ./site.toml:/etc/breastrisk/site.toml:ro

services:
  node:
    <<: *breastrisk
    ports: ["127.0.0.1:12112:12112"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:12112/healthz')"]
      start_period: 60s

  cpu-worker:
    <<: *breastrisk
    profiles: [cpu]
    depends_on: [node]
    command: [worker, --device, cpu]

  gpu-worker:
    <<: *breastrisk
    profiles: [gpu]
    depends_on: [node]
    command: [worker, --device, cuda]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  # It holds only the names of jobs, and may lose them: nothing is saved.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?}"]

  orthanc:
    image: jodogne/orthanc-plugins
    restart: unless-stopped
    environment:
      ORTHANC_PASSWORD: ${ORTHANC_PASSWORD:?}
      TCP_NODELAY: "1"
    ports: ["127.0.0.1:4242:4242", "127.0.0.1:8042:8042"]
    volumes:
      - orthanc:/var/lib/orthanc/db
      - ./orthanc.json:/etc/orthanc/orthanc.json:ro
      - ../orthanc/forward.lua:/etc/orthanc/forward.lua:ro

volumes:
  data:
  orthanc:

networks:
  default:
    ipam:
      config: [{ subnet: 172.30.112.0/24 }]

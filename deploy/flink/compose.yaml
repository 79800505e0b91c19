# A small Flink cluster whose Python workers have beamtok. From the repository's root:
#   DATA=/absolute/folder docker compose -f deploy/flink/compose.yaml up --build
# DATA holds the input and the output, and has the same path in the workers as here.

x-flink: &flink
  image: flink:1.20-java17
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      taskmanager.numberOfTaskSlots: 4
      taskmanager.memory.process.size: 2g
      restart-strategy.type: fixed-delay
      restart-strategy.fixed-delay.attempts: 3

services:
  jobmanager:
    <<: *flink
    command: jobmanager
    ports: ["127.0.0.1:8081:8081"]

  taskmanager:
    <<: *flink
    command: taskmanager
    depends_on: [jobmanager]

  # A task manager finds its worker pool on localhost. On Kubernetes, make it a sidecar.
  workers:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      target: worker
    command: --worker_pool
    network_mode: service:taskmanager
    volumes: ["${DATA:?}:${DATA:?}"]

# A small Flink cluster whose Python workers have beamtok. From the repository's root:
#   DATA=/absolute/folder OWNER=$(id -u):$(id -g) docker compose -f deploy/flink/compose.yaml up --build
# DATA holds the input and the output, and has the same path in the workers as here.
# OWNER is the launcher's user. Workers and launcher replace each other's files, so it is theirs too.

x-flink: &flink
  image: flink:1.20-java17
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      taskmanager.numberOfTaskSlots: 4
      taskmanager.memory.process.size: 6g
      taskmanager.memory.task.off-heap.size: 1g
      taskmanager.memory.managed.fraction: 0.2
      restart-strategy.type: exponential-delay
      restart-strategy.exponential-delay.attempts-before-reset-backoff: 4
      restart-strategy.exponential-delay.initial-backoff: 10 s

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
    user: "${OWNER:?}"
    environment: {HOME: /tmp, USER: beamtok}  # The image has no account with that id.
    network_mode: service:taskmanager
    volumes: ["${DATA:?}:${DATA:?}"]

# The standalone cluster of standalone.py, which adds the addresses.
rest.bind-address: 0.0.0.0
# One task manager can hold the whole job, but while there are two, both get a share.
taskmanager.numberOfTaskSlots: 2
taskmanager.load-balance.mode: SLOTS
# This strategy counts tasks that fail together as one attempt. The delay outlasts two heartbeats.
restart-strategy.type: exponential-delay
restart-strategy.exponential-delay.attempts-before-reset-backoff: 2
restart-strategy.exponential-delay.initial-backoff: 3 s
heartbeat.interval: 1 s
# Every job brings the jar that the cluster already has. This way its classes are loaded once.
classloader.resolve-order: parent-first

# Flink's start scripts would derive these from one total. Elements of tens of MB are copied on
# the heap and in gRPC's direct buffers, side inputs stay on the heap, and sorting is managed.
taskmanager.cpu.cores: 2
taskmanager.memory.task.heap.size: 2944m
taskmanager.memory.task.off-heap.size: 1g
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.managed.size: 1g
taskmanager.memory.network.min: 128m
taskmanager.memory.network.max: 128m
taskmanager.memory.jvm-metaspace.size: 256m
taskmanager.memory.jvm-overhead.min: 256m
taskmanager.memory.jvm-overhead.max: 256m

"""Where a job runs: Beam's options, local threads, clusters, progress and cancellation."""

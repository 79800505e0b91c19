"""The job that checks a published dataset."""

import apache_beam as beam

from beamtok.dataset.reader import open_dataset
from beamtok.dataset.summary import Verification
from beamtok.dataset.verifying import Verifier
from beamtok.runners.runner import Job, Runner
from beamtok.runners.steps import Gather, Spread, Work


def verify(path: str, *, runner: Runner | None = None) -> Verification:
    """Report what is wrong with a dataset. Raise InputError if the folder has no finished one."""
    folder = open_dataset(path)[0].path
    with Job(runner, "verify", folder, writes=False) as job:
        inspected = job.pipeline | beam.Impulse() | "Inspect" >> Spread(job.context, _plan, folder)
        verification = inspected | "Conclude" >> Gather(job.context, Verifier.conclude)
        return job.run(verification, Verification, lambda found: found)


def _plan(_: bytes, folder: str) -> tuple[Verifier, Work]:
    verifier = Verifier(folder)
    return verifier, Work("Verifying", verifier.inspector.inspect, verifier.shards)

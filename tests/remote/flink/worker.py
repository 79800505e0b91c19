"""Starts a Python worker for Flink's PROCESS environment, as `boot` does in Beam's image."""

import argparse
import os

import grpc
from apache_beam.portability.api import beam_provision_api_pb2, beam_provision_api_pb2_grpc
from apache_beam.runners.worker import sdk_worker_main
from google.protobuf import json_format

parser = argparse.ArgumentParser()
parser.add_argument("--id")
parser.add_argument("--provision_endpoint")
given, _ = parser.parse_known_args()

service = beam_provision_api_pb2_grpc.ProvisionServiceStub(
    grpc.insecure_channel(given.provision_endpoint)
)
request = beam_provision_api_pb2.GetProvisionInfoRequest()
provision = service.GetProvisionInfo(request, metadata=[("worker_id", given.id)]).info
os.environ.update(
    WORKER_ID=given.id,
    PIPELINE_OPTIONS=json_format.MessageToJson(provision.pipeline_options),
    CONTROL_API_SERVICE_DESCRIPTOR=str(provision.control_endpoint),
    LOGGING_API_SERVICE_DESCRIPTOR=str(provision.logging_endpoint),
)
sdk_worker_main.main([])

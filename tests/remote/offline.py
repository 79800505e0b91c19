"""A pytest plugin that cuts the process off from every cloud, before any client is imported."""

import ipaddress
import os
import sys

for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "CLOUDSDK_"))]:
    del os.environ[name]

# Also for the processes that tests start: Flink, its workers and the stores' servers.
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}
os.environ.update(ENVIRONMENT)
# Until a test starts a server, a client's requests are refused on this machine.
os.environ["AWS_ENDPOINT_URL"] = os.environ["STORAGE_EMULATOR_HOST"] = "http://127.0.0.1:1"


class ReachedOut(BaseException):
    """Not an Exception, so that no retry loop swallows it."""


def _is_this_machine(host):
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _audit(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        allowed = _is_this_machine(arguments[1][0])
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        allowed = _is_this_machine(arguments[0])
    else:
        allowed = event != "subprocess.Popen" or "gcloud" not in str(arguments[1])
    if not allowed:
        raise ReachedOut(event, arguments)


sys.addaudithook(_audit)

if os.environ.get("BEAMTOK_CLOUD"):
    import google.auth
    from google.auth.credentials import AnonymousCredentials

    google.auth.default = lambda *_, **__: (AnonymousCredentials(), None)

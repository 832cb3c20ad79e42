"""An S3-compatible server on loopback. Import the fixtures `s3` and `s3_server` to use it."""

import logging
import uuid
from dataclasses import dataclass

import fsspec
import pytest

KEY, SECRET = "test-access-key", "test-secret-never-shown"


@dataclass(frozen=True)
class Bucket:
    url: str  # s3://name
    endpoint: str

    @property
    def options(self):
        """The `storage_options` that reach it."""
        return {
            "key": KEY,
            "secret": SECRET,
            "endpoint_url": self.endpoint,
            "client_kwargs": {"region_name": "us-east-1"},
        }

    @property
    def environment(self):
        """The same, for a subprocess that is given no options."""
        return {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @property
    def fs(self):
        return fsspec.filesystem("s3", use_listings_cache=False, **self.options)

    def objects(self):
        return [path.split("/", 1)[1] for path in self.fs.find(self.url)]


@pytest.fixture(scope="session")
def s3_server():
    """The server's address."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A new, empty bucket. The environment points at it too, so that no default leaves loopback."""
    bucket = Bucket(f"s3://bucket-{uuid.uuid4().hex[:12]}", s3_server)
    for name, value in bucket.environment.items():
        monkeypatch.setenv(name, value)
    bucket.fs.call_s3("create_bucket", Bucket=bucket.url.removeprefix("s3://"))
    return bucket

"""The client for one S3 bucket: which server, region and identity the variables give it."""

import os
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.util import find_spec
from typing import Any

from obstore.store import S3Store

# obstore asks the instance's metadata service unless it has all variables of one of these.
_CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID",),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)
_KEYS = {
    "access_key_id": "AWS_ACCESS_KEY_ID",
    "secret_access_key": "AWS_SECRET_ACCESS_KEY",
    "token": "AWS_SESSION_TOKEN",
}
SET_CREDENTIALS = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a workload identity"


def own_prefix(bucket: str) -> str:
    """A variable with this before its name counts for that bucket alone."""
    return f"BUCKET_{re.sub('[^A-Z0-9]', '_', bucket.upper())}_"


class _Variables:
    def __init__(self, bucket: str) -> None:
        prefix = own_prefix(bucket)
        own = {k.removeprefix(prefix): v for k, v in os.environ.items() if k.startswith(prefix)}
        self._layers: list[Mapping[str, str]] = [own, os.environ]
        # An identity is taken whole, so that one bucket's token never goes with another's key.
        has_own_keys = own.get("AWS_ACCESS_KEY_ID") or own.get("AWS_PROFILE")
        self.has_own_identity = bool(has_own_keys) or _is_true(own.get("AWS_SKIP_SIGNATURE", ""))
        self.identity = own if self.has_own_identity else os.environ
        unsigned = own.get("AWS_SKIP_SIGNATURE") or self.identity.get("AWS_SKIP_SIGNATURE", "")
        self.is_public = _is_true(unsigned)
        has_keys = self.identity.get("AWS_ACCESS_KEY_ID")
        name = "" if has_keys or self.is_public else self.identity.get("AWS_PROFILE", "")
        # In a pod the variable may be left from a laptop, and the cluster gives the identity.
        is_in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
        is_leftover = name and is_in_pod and not (has_own_keys or find_spec("botocore"))
        self.profile = open_profile(name) if name and not is_leftover else None
        if self.profile:  # the bucket's own counts before the variables that are for all buckets
            place = {"AWS_ENDPOINT_URL": self.profile.endpoint, "AWS_REGION": self.profile.region}
            self._layers.insert(1 if self.has_own_identity else 2, place)

    @property
    def endpoint(self) -> str:
        return self.get("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")

    @property
    def region(self) -> str:
        return self.get("AWS_REGION", "AWS_DEFAULT_REGION")

    def get(self, *names: str) -> str:
        return next(
            (layer[name] for layer in self._layers for name in names if layer.get(name)), ""
        )

    def check(self) -> None:
        if self.endpoint and not re.fullmatch(r"https?://[^\s'\"]+", self.endpoint):
            way_out = "start it with http:// or https://, and leave out quotes and spaces"
            raise ValueError(f"AWS_ENDPOINT_URL is no URL: {way_out}")
        given = {name: self.identity.get(name, "") for name in _KEYS.values()}
        for name, value in (given | {"AWS_REGION": self.region}).items():
            if value != value.strip():
                way_out = "take that off (for a Secret, use `echo -n` or --from-literal)"
                raise ValueError(f"{name} starts or ends with a space or a line end: {way_out}")


def connect(bucket: str, client: Any, retries: Any, if_match: str, bulk: bool) -> S3Store:
    variables, provider = _Variables(bucket), None
    if variables.profile:
        provider = variables.profile
    elif variables.has_own_identity:
        keys = {field: variables.identity.get(name) for field, name in _KEYS.items()}
        provider = lambda: keys | {"expires_at": None}  # type: ignore[assignment]  # noqa: E731
    elif not variables.is_public and _lacks_credentials():
        raise ValueError(f"no credentials: {SET_CREDENTIALS}, or AWS_PROFILE")
    variables.check()
    config: Any = {"skip_signature": variables.is_public, "disable_bulk_delete": not bulk}
    # obstore reads AWS_ENDPOINT_URL_S3 itself, and prefers it to `endpoint`.
    place = dict.fromkeys(("endpoint", "aws_endpoint_url_s3"), variables.endpoint)
    config |= {name: v for name, v in (place | {"region": variables.region}).items() if v}
    if variables.endpoint.startswith("http://"):
        client["allow_http"] = True
    if bundle := variables.get("AWS_CA_BUNDLE"):
        with open(bundle, "rb") as file:
            client["root_certificate"] = file.read()
    if if_match:  # obstore has no conditional delete, so this store's every request has the header
        client["default_headers"] = {"If-Match": f'"{if_match}"'}
    return S3Store(
        bucket,
        config=config,
        client_options=client,
        retry_config=retries,
        credential_provider=provider,
    )


def options_for_delta(bucket: str) -> dict[str, str]:
    """The same server and identity, as deltalake takes them."""
    variables = _Variables(bucket)
    variables.check()
    keys = {field: variables.identity.get(name) for field, name in _KEYS.items()}
    if variables.profile:
        keys = {field: variables.profile()[field] for field in _KEYS}
    elif not (variables.is_public or variables.has_own_identity) and _lacks_credentials():
        raise ValueError(f"no credentials: {SET_CREDENTIALS}, or AWS_PROFILE")
    options = {name: keys[field] for field, name in _KEYS.items()} | {
        "AWS_ENDPOINT_URL": variables.endpoint,
        "AWS_REGION": variables.region or "us-east-1",
        "AWS_ALLOW_HTTP": "true" * variables.endpoint.startswith("http://"),
        "AWS_SKIP_SIGNATURE": str(variables.is_public).lower(),
    }
    return {name: value for name, value in options.items() if value}


def _lacks_credentials() -> bool:
    """obstore does not know AWS_EC2_METADATA_DISABLED, and would ask that service all the same."""
    has_some = any(all(map(os.getenv, each)) for each in _CREDENTIALS)
    return not has_some and _is_true(os.getenv("AWS_EC2_METADATA_DISABLED", ""))


class _Profile:
    """Keys from ~/.aws: static ones, SSO, a role or a credential process."""

    def __init__(self, name: str) -> None:
        try:
            from botocore.exceptions import BotoCoreError
            from botocore.session import Session
        except ImportError:
            way_out = "`pip install botocore`, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            raise ValueError(f"AWS_PROFILE needs a library that is missing: {way_out}") from None
        try:
            session = Session(profile=name)
            self.region = session.get_config_variable("region") or ""
            self.endpoint = session.get_scoped_config().get("endpoint_url", "")
            self._credentials = session.get_credentials()
            if not self._credentials:
                raise ValueError(f"the AWS profile {name} has no credentials: see `aws configure`")
            self()  # here, an error keeps its words
        except BotoCoreError as error:
            way_out = f"check ~/.aws/config, or run `aws sso login --profile {name}`"
            raise ValueError(f"the AWS profile {name} fails ({error}): {way_out}") from None

    def __call__(self) -> Any:
        keys = self._credentials.get_frozen_credentials()  # renewed ten minutes before their end
        ends = datetime.now(UTC) + timedelta(minutes=9)
        return dict(zip(_KEYS, keys[:3], strict=True)) | {"expires_at": ends}


@cache
def open_profile(name: str) -> _Profile:
    """Once for all clients, since each opening may run a program or call a server."""
    return _Profile(name)


def list_odd_keys(bucket: str, prefix: str) -> Iterator[tuple[str, int]]:
    """Every key and size below a prefix. obstore fails a whole listing for one key with `//`."""
    from pyarrow import fs

    variables = _Variables(bucket)
    keys = [variables.identity.get(name) for name in _KEYS.values()]
    if variables.profile:
        keys = list(variables.profile().values())
    storage = fs.S3FileSystem(
        **dict(zip(("access_key", "secret_key", "session_token"), keys, strict=False))
        if not variables.is_public
        else {"anonymous": True},
        region=variables.region or "us-east-1",
        endpoint_override=variables.endpoint or None,
        tls_ca_file_path=variables.get("AWS_CA_BUNDLE") or None,
    )
    for found in storage.get_file_info(fs.FileSelector(f"{bucket}/{prefix}", recursive=True)):
        if found.is_file:
            yield found.path.partition("/")[2], found.size


def _is_true(text: str) -> bool:
    return text.lower() in ("1", "true", "on", "yes", "y")

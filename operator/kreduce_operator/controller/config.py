"""What the chart tells the operator, as JSON in KREDUCE_CONFIG. values.yaml explains the fields."""

from msgspec import Struct

from kreduce_operator.k8s.names import GRPC_PORT, Manifest


class Config(Struct, kw_only=True, rename="camel"):
    name: str
    namespace: str
    image: str
    namespaces: list[str] = []
    pull_policy: str = "IfNotPresent"
    resources: Manifest = {}
    template: Manifest = {}
    class_name: str = ""
    access_mode: str = "ReadWriteOnce"
    log_format: str = "json"
    operator_selector: str = ""  # finds the operator's own pods, if there is a standby

    @property
    def host(self) -> str:
        """The Service's name, which is also the audience of the workers' tokens."""
        return f"{self.name}.{self.namespace}.svc"

    @property
    def address(self) -> str:
        return f"{self.host}:{GRPC_PORT}"

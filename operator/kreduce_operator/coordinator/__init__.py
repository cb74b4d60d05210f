"""One job's coordinator, the gRPC service through which workers reach it, and its progress."""

"""What runs around wildtally: local services, a control plane and a test cluster."""

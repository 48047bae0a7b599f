"""Option schemas, layered configuration, plugin configuration and tuning parameters."""

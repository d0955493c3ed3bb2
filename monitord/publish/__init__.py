"""ZeroMQ, MQTT, metrics and the subscriber client."""

"""The process that talks to the plant's MQTT broker. To stay small, it imports no numpy."""

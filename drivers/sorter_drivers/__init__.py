"""Adapters for devices and PLC links, and their emulations."""

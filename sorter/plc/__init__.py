"""The register map, and both ends of the protocol that it carries."""

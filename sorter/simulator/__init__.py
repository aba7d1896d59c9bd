"""The physical line, its simulated devices and the referee."""

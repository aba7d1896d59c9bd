"""The controller's logic: events in, commands out, with no I/O, threads or clocks."""

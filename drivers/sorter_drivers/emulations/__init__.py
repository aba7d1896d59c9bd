"""Hardware for each driver to run on under `sorter simulate --emulate` and in tests."""

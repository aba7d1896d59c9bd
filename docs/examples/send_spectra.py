import contextlib, json, socket, sys, time  # noqa: E401, I001

while True:  # the sorter may start later, or restart
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as sorter:
        sorter.connect(sys.argv[1])
        sorter.sendall(b'{"protocol": 1, "wavelengths_nm": [900, 1300, 1700], "timed": true}\n')
        while True:
            spectrum = {"started_ns": time.monotonic_ns(), "values": [0.31, 0.52, 0.44]}
            time.sleep(0.02)  # in place of your instrument's measurement
            sorter.sendall(json.dumps(spectrum).encode() + b"\n")
    time.sleep(0.2)

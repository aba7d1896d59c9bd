from sorter.commissioning import device_check
from sorter.devices import opening
from sorter.devices.device import Device, DeviceError, DeviceSpec, DeviceWarning


class Doubtful(Device):
    kinds, by_file = ("spectrometer",), True

    def read(self, timeout_s):
        return None

    def doubts(self):
        return [DeviceWarning("minor", "live with it"), DeviceError("grave", "mend it")]


def test_doubt_that_the_line_can_live_with_does_not_fail_doctor(monkeypatch):
    monkeypatch.setattr(opening.plugins, "load", lambda *_: Doubtful)
    spec = DeviceSpec(name="nir", station="nir", driver="x", exposure_ns=1, period_ns=1)
    found = device_check.examine_device(None, spec).findings
    assert [(each.state, each.text) for each in found[1:]] == [
        ("warning", "minor"),
        ("failed", "grave"),
    ]

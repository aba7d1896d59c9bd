"""A few of the matrix's runs, through the command. A busy machine may spoil only `clean`."""

from tests.lines import report, sound

# Each with the alarms and the reason that it must bring about.
RUNS = {
    "short-frames+journal-killed": ({"no_readings", "journal_down"}, "bad_reading"),
    "model-nan": ({"model_failing"}, "model_failed"),
    "clock-back+control-killed": ({"killed"}, "earlier_run"),
}


def test_faults_strike_the_real_daemon_and_it_recovers():
    found = report("bench", "faults", *RUNS)
    for row, (name, (signs, reason)) in zip(found["runs"], RUNS.items(), strict=True):
        assert row["faults"] == name.split("+")
        assert not row["failures"]
        assert signs <= {*sound(row)["signs"]}
        assert "no_reference" not in row["signs"]
        assert row["reasons"][reason]
        assert row["recover_s"] > 0

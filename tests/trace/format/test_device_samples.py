import numpy as np

from clshim.model.device_readings import DeviceReadings, DeviceState
from clshim.trace.format import device_samples
from clshim.trace.format.device_samples import ROW, Quantity, SampleWriter, channel_of, read_samples
from clshim.trace.storage import Folder

OWN, USED, TOTAL = (channel_of(0, quantity) for quantity in Quantity)
NAME = "1-0.device"


def test_a_long_run_stays_bounded_and_keeps_its_peak_and_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(device_samples, "MAX_ROWS", 256)
    writer = SampleWriter(tmp_path / NAME)
    for second in range(3000):
        own = 10**6 if second == 77 else second
        writer.write(second * 10**9, {OWN: own, USED: own + 5, TOTAL: 10**7})
    rows, is_damaged = read_samples(Folder(tmp_path), NAME)
    readings = DeviceReadings(rows)
    assert len(rows) <= 256 and not is_damaged
    assert readings.bytes.max() == 10**6
    assert np.diff(readings.time_ns).max() < 400 * 10**9
    assert readings.state_at(2999 * 10**9) == DeviceState(2999, 3004, 10**7)


def test_any_changed_byte_loses_only_its_row(tmp_path):
    sound = b"".join(device_samples.pack_row(time, OWN, time * 3) for time in (1, 2, 3))
    for place in range(ROW.size, 2 * ROW.size):
        damaged = bytearray(sound)
        damaged[place] ^= 0x40
        (tmp_path / NAME).write_bytes(damaged)
        rows, is_damaged = read_samples(Folder(tmp_path), NAME)
        assert rows[:, 2].tolist() == [3, 9] and is_damaged


def test_devices_are_summed_and_unknown_channels_skipped():
    second = channel_of(1, Quantity.OWN)
    readings = DeviceReadings(np.array([[1, OWN, 10], [2, second, 5], [2, 99, 7], [3, OWN, 20]]))
    assert readings.bytes.tolist() == [10, 15, 25]
    assert readings.state_at(3) is None  # which of them is meant cannot be told

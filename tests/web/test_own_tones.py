"""A phone that is both the microphone and the alarm: the page's tones through the real model."""

import base64

import numpy as np
import pytest
from playwright.sync_api import expect

from streamer.api import Alert, Listener
from streamer.audio.files import read_file
from tests.support.alarms import synthesize_alarm
from tests.support.servers import wait_until
from tests.support.sounds import RATE, create_noise
from tests.web.pages import click_button

CAUSES = [
    {"kind": kind, "priority": priority}
    for kind in ("distress", "technical")
    for priority in ("high", "medium", "low")
] + [{"kind": "lost", "priority": "low"}]
BURST_INTERVAL_SECONDS = 6  # The shortest of any tone.
# Without `input`, renders a burst at each of `times`. With it, filters those bursts out of it.
RENDER_SCRIPT = """async ({ cause, times, length, rate, input }) => {
  const { playBurst, ToneFilter } = await import("./tones.js");
  const context = new OfflineAudioContext(1, length, rate);
  if (input) {
    const buffer = new AudioBuffer({ length, sampleRate: rate });
    buffer.copyToChannel(new Float32Array(Uint8Array.fromBase64(input).buffer), 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    const filter = new ToneFilter(source);
    filter.output.connect(context.destination);
    for (const time of times) filter.suppressBurst(cause, time - 0.05);
    source.start();
  } else for (const time of times) playBurst(context, cause, time);
  return new Uint8Array((await context.startRendering()).getChannelData(0).buffer).toBase64();
}"""
# The microphone hears faint noise, and all that the page plays.
LOOPBACK_SCRIPT = """
const connect = AudioNode.prototype.connect;
let loopback;
AudioContext = class extends AudioContext {
  constructor() { super(); loopback ??= this.createMediaStreamDestination(); }
};
AudioNode.prototype.connect = function (node) {
  if (node === loopback.context.destination) connect.call(this, loopback);
  return connect.call(this, node);
};
navigator.mediaDevices.getUserMedia = async () => {
  const buffer = new AudioBuffer({ length: 5 * 48000, sampleRate: 48000 });
  buffer.copyToChannel(buffer.getChannelData(0).map(() => 0.004 * (Math.random() - 0.5)), 0);
  const noise = new AudioBufferSourceNode(loopback.context, { buffer, loop: true });
  noise.connect(loopback);
  noise.start();
  return loopback.stream;
};
"""


@pytest.fixture(scope="module")
def page(shared_monitor, open_shared_page):
    return open_shared_page(shared_monitor.url)


def render(page, cause, times, length, samples=None):
    encoded = None if samples is None else base64.b64encode(samples.astype("<f4")).decode()
    arguments = dict(cause=cause, times=times, length=length, rate=RATE, input=encoded)
    return np.frombuffer(base64.b64decode(page.evaluate(RENDER_SCRIPT, arguments)), "<f4")


def simulate_loudspeaker(burst, peak):
    """Add about 5% of harmonic distortion, 100 ms of latency and a room's echo."""
    burst = burst / np.abs(burst).max()
    distorted = burst + 0.08 * (burst**2 - np.abs(burst) * 0.6) + 0.1 * burst**3
    echo = create_noise(0.4, 0.01, seed=1) * np.logspace(0, -3, round(0.4 * RATE))
    response = np.concatenate([np.zeros(RATE // 10), [1], echo])
    size = len(burst) + len(response)
    heard = np.fft.irfft(np.fft.rfft(distorted, size) * np.fft.rfft(response, size), size)
    return heard * peak / np.abs(heard).max()


def mix_bursts(page, cause, room, times, peak):
    """Return what the monitor gets from a phone in `room` that plays a burst at each of `times`."""
    burst = simulate_loudspeaker(render(page, cause, [0], 4 * RATE), peak)
    mixed = room.copy()
    for time in times:
        mixed[round(time * RATE) :][: len(burst)] += burst
    return render(page, cause, times, len(mixed), mixed)


def find_alert_causes(model, samples, **settings):
    listener = Listener(model=model, **settings)
    messages = listener.feed(samples) + listener.flush()
    return {message.cause for message in messages if isinstance(message, Alert)}


@pytest.mark.parametrize("cause", CAUSES, ids=lambda cause: "-".join(cause.values()))
def test_own_tone_raises_no_alert_with_every_rule_on(page, model, cause):
    times = [2 + BURST_INTERVAL_SECONDS * index for index in range(4)]
    heard = mix_bursts(page, cause, create_noise(26), times, peak=0.5)
    quiet = create_noise(62, seed=2)  # The rules `noise` and `voice` need a quiet minute first.
    every_rule = dict(alert_coughing=True, alert_noise=True, voice_hours=["00:00-24:00"])
    samples = np.concatenate([quiet, heard])
    assert find_alert_causes(model, samples, sensitivity="high", **every_rule) == set()


def test_own_tone_does_not_mask_a_scream(page, model, corpora):
    """Each scream starts with a burst of ten pulses, whose peak is 8 dB above the scream's."""
    paths = sorted((corpora / "screams").glob("*.opus"))[::9]
    rooms = np.stack([create_noise(8) for _ in paths])
    for room, path in zip(rooms, paths, strict=True):
        scream = read_file(path)[: 3 * RATE]
        room[3 * RATE :][: len(scream)] += 0.2 * scream / np.abs(scream).max()
    times = [2.9 + 8 * index for index in range(len(paths))]

    def count_screams(samples):
        clips = samples.reshape(rooms.shape)
        return sum("scream" in find_alert_causes(model, clip) for clip in clips)

    mixed = mix_bursts(page, CAUSES[0], rooms.ravel(), times, peak=0.5)
    unmixed_count = count_screams(rooms)
    assert unmixed_count > len(paths) // 2
    assert count_screams(mixed) >= unmixed_count - 1  # Unfiltered, most are missed.


@pytest.mark.parametrize("frequency_hz", [520, 3300])
def test_smoke_alarm_is_detected_through_the_filter(page, model, frequency_hz):
    alarm = synthesize_alarm(30, frequency_hz=frequency_hz)
    room = create_noise(30) + 0.2 * alarm / np.abs(alarm).max()
    for cause, times in (CAUSES[0], [1, 7, 13, 19, 25]), (CAUSES[4], [1, 16]):
        mixed = mix_bursts(page, cause, room, times, peak=0.5)
        assert "smoke_alarm" in find_alert_causes(model, mixed)


def test_capture_removes_the_tone_that_the_page_is_playing(monitor, open_page):
    page = open_page(
        f"{monitor.url}/#view=settings", lambda page: page.add_init_script(LOOPBACK_SCRIPT)
    )
    page.click("#microphone")
    click_button(page, "Start")
    expect(page.locator("#emotion")).to_have_text("Quiet")
    monitor.carer.send_cue("raise", "scream")
    wait_until(lambda: page.evaluate("playedFrequencies"))
    messages = monitor.carer.client.receive_for(2.5)
    levels = [m["level_db"] for m in messages if m.get("bed") == "Bedside" and "level_db" in m]
    assert np.median(levels) < -40  # Unfiltered, the tone is at -11 dB.
    page.close()
    monitor.carer.client.wait_for("alert", bed="Bedside")

"""The real MQTT publisher, for a hub that a test feeds directly."""

from unittest import mock

from streamer.mqtt.broker import Broker
from streamer.mqtt.publisher import Publisher
from streamer.pipeline.supervisor import Supervisor


def create_publisher(broker, hub, read_history=None):
    beds = mock.Mock(get_record_key=lambda name: None, set_bed_fault=lambda *_: None)
    return Publisher(Broker(broker.url, None), hub, Supervisor(), beds, None, read_history)

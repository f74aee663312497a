"""Describes a bed to Home Assistant."""

import hashlib
import json

from streamer.config.settings import SENSITIVITY_NAMES
from streamer.mqtt.broker import get_topic
from streamer.mqtt.controls import LIVE_HEARD_TYPE, get_control_topic
from streamer.protocol.messages import BOUT_KINDS

BIRTH_TOPIC = "homeassistant/status"


def create_discovery_messages(bed: str) -> dict[str, str]:
    """Return each entity's configuration, by its topic."""
    # A node id may contain only [a-zA-Z0-9_-].
    node = f"tonewatch_{hashlib.sha256(bed.encode()).hexdigest()[:12]}"
    online = {"topic": get_topic(bed, "availability")}
    listening = {
        "topic": get_topic(bed, "status"),
        "value_template": "{{ 'online' if value_json.state == 'listening' else 'offline' }}",
    }
    estimate_sensor = {
        "state_topic": get_topic(bed, "estimate"),
        "availability": [online, listening],
        "availability_mode": "all",
    }

    def create_alert_sensor(kind: str) -> dict[str, object]:
        return {
            "name": f"{kind.capitalize()} alert",
            "device_class": "problem",
            "state_topic": get_topic(bed, "open_alerts"),
            "value_template": f"{{{{ 'ON' if value_json.{kind} else 'OFF' }}}}",
            "availability": [online],
        }

    def create_control(control: str, name: str, template: str | None = None) -> dict[str, object]:
        state = {"state_topic": get_topic(bed, "status"), "value_template": template}
        command = {"command_topic": get_control_topic(bed, control), "availability": [online]}
        return {"name": name, **command, **(state if template else {})}

    entities: dict[tuple[str, str], dict[str, object]] = {
        ("sensor", "emotion"): {
            **estimate_sensor,
            "name": "Emotion",
            "value_template": "{{ value_json.tone | replace('wordless_distress', 'wordless') }}",
        },
        ("sensor", "distress"): {
            **estimate_sensor,
            "name": "Distress",
            "unit_of_measurement": "%",
            "value_template": "{{ 'None' if value_json.distress is none "
            "else (100 * value_json.distress) | int }}",
        },
        ("sensor", "cause"): {
            "name": "Cause",
            "state_topic": get_topic(bed, "open_alerts"),
            "value_template": "{{ value_json.alerts | selectattr('kind', 'eq', 'distress') "
            "| map(attribute='cause') | list | last | default('none') }}",
            "availability": [online],
        },
        ("sensor", "coughs"): {
            "name": "Coughs",
            "state_class": "total_increasing",
            "state_topic": get_topic(bed, "status"),
            "value_template": "{{ value_json.coughs | default(0) }}",
            "availability": [online],
        },
        ("binary_sensor", "alert"): create_alert_sensor("distress"),
        ("binary_sensor", "technical_alert"): create_alert_sensor("technical"),
        ("binary_sensor", "availability"): {
            "name": "Connection",
            "device_class": "connectivity",
            "state_topic": online["topic"],
            "payload_on": "online",
            "payload_off": "offline",
        },
        ("button", "acknowledge"): create_control("acknowledge", "Acknowledge"),
        ("switch", "pause"): create_control(
            "pause", "Privacy pause", "{{ 'ON' if value_json.paused_until else 'OFF' }}"
        ),
        ("switch", "visitors"): create_control(
            "visitors", "Visitors or TV", "{{ 'ON' if value_json.visitors_until else 'OFF' }}"
        ),
        ("select", "sensitivity"): {
            **create_control(
                "sensitivity", "Sensitivity", "{{ value_json.sensitivity | default('normal') }}"
            ),
            "options": SENSITIVITY_NAMES,
        },
        # It has no availability, because each return from `unavailable` would trigger automations.
        ("event", "heard"): {
            "name": "Heard",
            "state_topic": get_topic(bed, LIVE_HEARD_TYPE),
            "event_types": BOUT_KINDS,
        },
    }
    shared = {
        "device": {"identifiers": [node], "name": f"Tonewatch {bed}"},
        "origin": {"name": "Tonewatch"},
    }
    return {
        f"homeassistant/{component}/{node}/{name}/config": json.dumps(
            {"unique_id": f"{node}_{name}"} | shared | fields
        )
        for (component, name), fields in entities.items()
    }

"""Runs Home Assistant in its own environment: home_assistant_process.py CONFIG_DIRECTORY.

Only the integrations in configuration.yaml are loaded, as the default ones contact other hosts.
Each line of standard input is a JSON command, which is answered with a line of all states.
"""

import asyncio
import json
import logging
import sys

from homeassistant import bootstrap, config, config_entries, core, core_config, loader, setup


async def start_home_assistant(directory):
    hass = core.HomeAssistant(directory)
    loader.async_setup(hass)
    configuration = await config.async_hass_config_yaml(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, configuration)
    await bootstrap.async_load_base_functionality(hass)
    await core_config.async_process_ha_core_config(hass, {})
    for domain in "homeassistant", *configuration, "mqtt":
        assert await setup.async_setup_component(hass, domain, configuration), domain
    await hass.async_start()
    return hass


async def add_broker(hass, values):
    """Fill in the form of the MQTT integration, as a user does."""
    flow = hass.config_entries.flow
    step = await flow.async_init("mqtt", context={"source": "user"})
    if step["type"] == "menu":
        step = await flow.async_configure(step["flow_id"], {"next_step_id": "broker"})
    other_settings = {"set_client_cert": False, "set_ca_cert": "off"}
    step = await flow.async_configure(step["flow_id"], values | {"other_settings": other_settings})
    assert step["type"] == "create_entry", step


async def main(directory):
    hass = await start_home_assistant(directory)
    while line := await asyncio.to_thread(sys.stdin.readline):
        match json.loads(line):
            case ["add_broker", values]:
                await add_broker(hass, values)
            case ["call", action, data]:
                await hass.services.async_call(*action.split("."), data, blocking=True)
            case ["set_state", entity_id, state]:
                hass.states.async_set(entity_id, state)
        states = {s.entity_id: {**s.attributes, "state": s.state} for s in hass.states.async_all()}
        print(json.dumps(states, default=str), flush=True)
    await hass.async_stop()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    asyncio.run(main(sys.argv[1]))

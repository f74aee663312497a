// Hash routing. The bed and the view are in the URL, so that the Back button and bookmarks work.

import { beds } from "./beds.js";

export const WIZARD_STEPS = ["microphone", "voice", "contacts", "test"]; // In display order.

export function buildRouteHash(bed, view = "now", step) {
  return `#${new URLSearchParams({ ...(bed && { bed }), ...(view !== "now" && { view }), ...(step && { step }) })}`;
}

// `missingBedName` is set if the URL names an unknown bed. The route never falls back to another bed.
export function getRoute() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const [name, allBeds] = [parameters.get("bed"), beds.all];
  const isWard = allBeds.length !== 1 || Boolean(beds.hello.station);
  const bed = name ? beds.getBed(name) : isWard ? undefined : allBeds[0];
  const view = (allBeds.length ? ["history", "settings"] : ["settings"]).find((candidate) => candidate === parameters.get("view"));
  const missingBedName = name && !bed ? name : null;
  const step = WIZARD_STEPS.find((candidate) => bed && view === "settings" && candidate === parameters.get("step"));
  return { bed, step, view: (!missingBedName && view) || "now", isWard: isWard || !bed, missingBedName };
}

// Updates the URL if it refers to the renamed bed.
export function redirectRenamedBed(oldName, newName) {
  const parameters = new URLSearchParams(location.hash.slice(1));
  if (!oldName || !newName || oldName === newName || parameters.get("bed") !== oldName) return;
  parameters.set("bed", newName);
  location.replace(`#${parameters}`);
}

// The setup wizard for the first start. Each step shows one card of the Settings view.

import { connection } from "./connection.js";
import { $, setText, setVisibility } from "./dom.js";
import { translate } from "./i18n.js";
import { buildRouteHash, getRoute, WIZARD_STEPS } from "./router.js";
import { settings } from "./settings-store.js";

export function renderSetupWizard({ bed, view, step }) {
  const stepIndex = WIZARD_STEPS.indexOf(step);
  setVisibility({
    "wizard-prompt":
      settings.first_start && bed && view === "now" && !bed.alerts.some((alert) => alert.kind === "distress"),
    "step-heading": step,
    "step-buttons": step,
  });
  $("settings").dataset.step = step ?? "";
  for (const card of $("settings").querySelectorAll("section")) {
    card.classList.toggle("current-step", card.dataset.step === step);
  }
  if (!bed) return;
  $("start-wizard").href = $("restart-wizard").href = buildRouteHash(bed.name, "settings", WIZARD_STEPS[0]);
  if (!step) return;
  setText($("step-count"), translate("first.count", { number: stepIndex + 1, count: WIZARD_STEPS.length }));
  setText($("step-help"), translate(`first.${step}`));
  $("step-back").href = stepIndex
    ? buildRouteHash(bed.name, "settings", WIZARD_STEPS[stepIndex - 1])
    : buildRouteHash(bed.name);
  setText($("step-next"), translate(stepIndex < WIZARD_STEPS.length - 1 ? "first.next" : "first.finish"));
}

const finishSetup = () => connection.request({ type: "finish_setup" });

$("skip-wizard").onclick = finishSetup;
$("step-next").onclick = async () => {
  const { bed, step } = getRoute();
  const nextStep = WIZARD_STEPS[WIZARD_STEPS.indexOf(step) + 1];
  if (!nextStep) await finishSetup();
  location.hash = nextStep ? buildRouteHash(bed.name, "settings", nextStep) : buildRouteHash(bed.name);
};

// Runs a test alert and shows the result for each delivery route. A route passes only if the monitor reports so.

import { connection } from "./connection.js";
import { $, createElement } from "./dom.js";
import { getMessage, translate } from "./i18n.js";
import { explainProblem, renderTechnicalDetail } from "./reasons.js";
import { suppressTaps } from "./stable-layout.js";

const RESULT_TIMEOUT_MS = 20e3; // The monitor reports each route within 15 s.
let activeTest = null; // The latest test that this page started.

const getRouteKey = ({ route, contact, station }) => JSON.stringify([route, contact ?? "", Boolean(station)]);
const getRouteName = ({ route, contact }) => contact ?? getMessage("page_routes", route) ?? route;

function renderTestResults() {
  const lines = [...(activeTest?.lines.values() ?? [])];
  $("test-results").replaceChildren(
    ...lines.map(([className, sentence]) => createElement("li", { className }, sentence)),
  );
  renderTechnicalDetail($("test-detail"), lines.map(([, , detail]) => ({ detail })));
  suppressTaps($("settings"));
}

export function clearTestResults() {
  activeTest = null;
  renderTestResults();
}

export function handleRouteResult(result) {
  if (result.bed !== activeTest?.bed) return;
  const name = getRouteName(result);
  const { text: reason, detail } = result.ok ? {} : explainProblem(result);
  const sentence = result.ok
    ? (getMessage("routes", result.route, result) ?? name)
    : translate("test.failed", { name, reason });
  activeTest.lines.delete("no-routes");
  activeTest.lines.set(getRouteKey(result), [
    result.ok ? "passed" : "failed",
    result.station ? translate("test.by_station", { sentence }) : sentence,
    detail,
  ]);
  renderTestResults();
}

export async function runTestAlert(bed) {
  const lines = new Map([["screens", ["pending", translate("test.trying", { name: translate("routes.screens") })]]]);
  const startedTest = (activeTest = { bed: bed.name, lines });
  renderTestResults();
  const reply = await connection.request({ type: "test_alert", bed: bed.name });
  if (startedTest !== activeTest) return;
  if (!reply) return clearTestResults();
  lines.set("screens", ["passed", translate("test.raised")]);
  if (reply.routes.length === 0 && lines.size === 1) {
    lines.set("no-routes", ["failed", translate("test.screens_only")]);
  }
  const updatePendingRoutes = (className, messageKey) => {
    for (const route of reply.routes) {
      if ((lines.get(getRouteKey(route))?.[0] ?? "pending") === "pending") {
        lines.set(getRouteKey(route), [className, translate(messageKey, { name: getRouteName(route) })]);
      }
    }
    renderTestResults();
  };
  updatePendingRoutes("pending", "test.trying");
  $("test-alert").scrollIntoView(); // On a phone, the new alert row pushes the results out of the viewport.
  setTimeout(() => startedTest === activeTest && updatePendingRoutes("failed", "test.unanswered"), RESULT_TIMEOUT_MS);
}

// The "auto" theme is dark from 20:00 to 07:00, or if the device prefers dark. A stored preference overrides it.
// This module blocks rendering and has no imports, to avoid a white flash in a dark room.

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const buttons = document.getElementById("themes").children;

function applyTheme() {
  const [preference, hour] = [localStorage.getItem("theme") ?? "auto", new Date().getHours()];
  const isDark = preference === "auto" ? prefersDark.matches || hour >= 20 || hour < 7 : preference === "night";
  document.documentElement.classList.toggle("dark", isDark);
  document.querySelector("[name=theme-color]").content = getComputedStyle(document.documentElement).backgroundColor;
  for (const button of buttons) button.setAttribute("aria-pressed", button.value === preference);
}

for (const button of buttons) {
  button.onclick = () => {
    localStorage.setItem("theme", button.value);
    applyTheme();
  };
}
prefersDark.onchange = applyTheme;
document.addEventListener("visibilitychange", applyTheme);
setInterval(applyTheme, 60e3);
applyTheme();

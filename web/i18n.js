// Localization. Each language has one JSON catalogue, which the monitor also uses for its own messages.

const RETRY_DELAY_MS = 1000;

// Resolves to null if the file is missing or invalid. Retries network errors, because the page needs a catalogue.
async function loadCatalogue(language) {
  for (;;) {
    try {
      const response = await fetch(`${language}.json`);
      return response.ok ? await response.json() : null;
    } catch (error) {
      if (error instanceof SyntaxError) return null;
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
    }
  }
}

const englishCatalogue = await loadCatalogue("en");
const getPrimaryLanguage = (tag) => tag.split(/[-_]/)[0].toLowerCase();
let activeCatalogue = englishCatalogue;

// The locale for Intl: the active language, with the browser's region if it has one.
export let locale = "en";

// Selects `configuredLanguage`, or else the first browser language that has a catalogue.
export async function selectLanguage(configuredLanguage) {
  for (const language of new Set(
    [configuredLanguage, ...navigator.languages, "en"].filter(Boolean).map(getPrimaryLanguage),
  )) {
    const catalogue = language === "en" ? englishCatalogue : await loadCatalogue(language);
    if (!catalogue) continue;
    activeCatalogue = catalogue;
    locale =
      navigator.languages.map((tag) => tag.split("@")[0]).find((tag) => getPrimaryLanguage(tag) === language) ??
      language;
    document.documentElement.lang = language;
    break;
  }
  for (const node of document.querySelectorAll("[data-text]")) node.textContent = translate(node.dataset.text);
  for (const node of document.querySelectorAll("[data-label]")) {
    node.setAttribute("aria-label", translate(node.dataset.label));
  }
}

// Returns undefined for a `code` that is in neither catalogue, such as one from a newer monitor.
export function getMessage(section, code, values = {}) {
  const catalogue = [activeCatalogue, englishCatalogue].find((candidate) =>
    Object.hasOwn(candidate[section] ?? {}, code),
  );
  return catalogue?.[section][code].replace(/\{(\w+)\}/g, (_, name) => values?.[name] ?? "");
}

// Translates a page string. The key "now.pause" is the code `pause` in the section `page_now`.
export function translate(key, values) {
  const [section, code] = key.split(".");
  const message = getMessage(`page_${section}`, code, values);
  if (message === undefined) console.error(`Missing string: ${key}`);
  return message ?? key;
}

await selectLanguage();

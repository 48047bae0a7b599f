// The view state is stored in the URL fragment, so that links, reloads and the Back button restore it.

const getElement = id => document.getElementById(id);
const escapeHtml = text => String(text).replace(/[&<>"]/g, character => `&#${character.charCodeAt(0)};`);

const readState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// An empty value removes its key. With `replacesHistory`, as for each keystroke in a filter, no history entry is added.
function updateState(changes, replacesHistory = false) {
  const entries = Object.entries({...readState(), ...changes}).filter(([, value]) => value);
  const fragment = "#" + new URLSearchParams(entries);
  if (fragment !== (location.hash || "#")) history[replacesHistory ? "replaceState" : "pushState"](null, "", fragment);
  renderPage();
}

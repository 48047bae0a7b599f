// Page rendering from the URL state, and keyboard and link navigation.

function getCurrentView() {
  const state = readState(), rows = getVisibleRows(state);
  return {state, rows, selectedRow: rows.find(row => row.id === state.trigger) ?? rows[0]};
}

function renderPage() {
  const {state, rows, selectedRow} = getCurrentView();
  renderTable(state, rows, selectedRow);
  renderTimelines(state, rows, selectedRow);
  renderFigure(state, selectedRow);
}

function moveSelection(offset, replacesHistory = false) {
  const {rows, selectedRow} = getCurrentView(), nextRow = rows[rows.indexOf(selectedRow) + offset];
  if (nextRow) updateState({trigger: nextRow.id}, replacesHistory);
}

onkeydown = event => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target.closest("select")) return;
  const horizontalOffsets = event.target.closest("input") ? {} : {ArrowRight: 1, ArrowLeft: -1};
  const offset = {ArrowDown: 1, ArrowUp: -1, ...horizontalOffsets}[event.key];
  const isEnter = event.key === "Enter" && !event.target.closest("a, button, summary, input");
  if (offset) {
    moveSelection(offset, event.repeat);
    getElement("list").focus({preventScroll: true});
  } else if (isEnter || (event.key === "Escape" && readState().enlarged)) toggleEnlarged();
  else return;
  event.preventDefault();
};

// Section links scroll without overwriting the URL state. Other links set the state and scroll to the trigger table.
for (const link of document.querySelectorAll("a[href^='#']")) link.onclick = event => {
  event.preventDefault();
  if ("section" in link.dataset) return getElement(link.hash.slice(1)).scrollIntoView();
  history.pushState(null, "", link.hash);
  renderPage();
  getElement("triggers").scrollIntoView();
  getElement("list").focus({preventScroll: true});
};

initializeTable();
initializeTimelines();
initializeViewer();
onpopstate = onresize = renderPage;
renderPage();
if (location.hash.includes("=")) getElement("triggers").scrollIntoView();

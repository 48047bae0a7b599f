// The selected trigger's figure, or a message that explains its absence.

function setViewerMessage(message) {
  getElement("no-figure").textContent = message;
  getElement("no-figure").hidden = !message;
  getElement("enlarge").hidden = Boolean(message);
}

function renderFigure(state, selectedRow) {
  const image = getElement("figure");
  getElement("viewer").classList.toggle("enlarged", Boolean(state.enlarged && selectedRow));
  if (!selectedRow) return setViewerMessage(getEmptyMessage());
  const {status, gps, reason, figure} = selectedRow;
  if (status === "failed") return setViewerMessage(`The trigger at GPS ${gps} failed: ${reason}`);
  if (status === "skipped") return setViewerMessage(`The trigger at GPS ${gps} was skipped: ${reason}`);
  if (!figure) return setViewerMessage("This run has no figures. In Python, call a trigger's plot() method.");
  setViewerMessage("");
  image.onerror = () => setViewerMessage(`${figure} is missing. The triggers/ directory must be next to this page.`);
  image.src = figure.split("/").map(encodeURIComponent).join("/");
}

function toggleEnlarged() {
  updateState({enlarged: readState().enlarged ? "" : "yes"});
  getElement("list").focus({preventScroll: true});
}

function initializeViewer() {
  getElement("enlarge").onclick = getElement("close").onclick = toggleEnlarged;
  getElement("previous").onclick = () => moveSelection(-1);
  getElement("next").onclick = () => moveSelection(1);
}

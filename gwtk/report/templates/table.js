// The trigger table. Only the current page of rows is in the DOM, so its size does not depend on the run's.

const PAGE_SIZE = 100;
const COLUMNS = [
  {key: "review_reason", name: "Review", filter: "select"},
  {key: "channel", name: "Channel", filter: "select"},
  {key: "gps", name: "GPS", digits: 3},
  {key: "label", name: "Label", filter: "select"},
  {key: "confidence", name: "Conf.", digits: 2},
  {key: "status", name: "Status", filter: "select"},
  {key: "peak_snr", name: "Before", digits: 1},
  {key: "snr", name: "Subtracted", digits: 1},
  {key: "leftover_snr", name: "After", digits: 1},
  {key: "p_value", name: "p", digits: 3},
  {key: "verdict", name: "Verdict", filter: "select"},
  {key: "signal", name: "Signal", filter: "select"},
  {key: "source", name: "Source", filter: "text"},
  {key: "reason", name: "Reason", filter: "text"},
];

function buildNumericPredicate(query, digits) {
  const [, operator, limit] = query.match(/^([<>]=?)(.+)/) ?? [];
  if (operator) return value =>
    (operator[0] === "<" ? value < +limit : value > +limit) || (operator[1] && value === +limit);
  const [, low, high] = query.match(/^(.+)\.\.(.+)$/) ?? [];
  if (low) return value => value >= +low && value <= +high;
  return value => value === +query || value?.toFixed(digits).startsWith(query);
}

function buildPredicate(column, query) {
  if (column.filter === "select") return value => (query === "any" ? value : value === query);
  if (column.filter === "text") return value => value?.toLowerCase().includes(query.trim().toLowerCase());
  return buildNumericPredicate(query.replaceAll(" ", ""), column.digits);
}

const getActiveFilters = state => COLUMNS.filter(column => state[column.key]);

// By default, rows that need review come first. Empty cells sort last in both directions.
function getVisibleRows(state) {
  const predicates = getActiveFilters(state).map(column => [column.key, buildPredicate(column, state[column.key])]);
  const rows = run.rows.filter(row => predicates.every(([key, predicate]) => predicate(row[key])));
  if (!state.sort) return rows.sort((a, b) => !a.review_reason - !b.review_reason || a.gps - b.gps);
  const key = state.sort.replace("-", ""), sign = state.sort.startsWith("-") ? -1 : 1;
  const isEmpty = row => (row[key] ?? "") === "";
  return rows.sort((a, b) => isEmpty(a) - isEmpty(b) || sign * ((a[key] > b[key]) - (a[key] < b[key])));
}

function formatFilterControl(column) {
  const attributes = `name="${column.key}" aria-label="Filter by ${column.name}"`;
  if (column.filter !== "select") return `<input ${attributes} autocomplete="off">`;
  const values = [...new Set(run.rows.map(row => row[column.key]).filter(Boolean))].sort();
  const optionValues = column.key === "review_reason" ? ["any", ...values] : values;
  const options = optionValues.map(value => `<option value="${escapeHtml(value)}">${escapeHtml(value)}</option>`);
  return `<select ${attributes}><option value="">all</option>${options.join("")}</select>`;
}

function initializeTable() {
  const formatHeader = column => `<th class="${column.digits ? "numeric" : ""}"><button>${column.name}</button></th>`;
  getElement("headers").innerHTML = COLUMNS.map(formatHeader).join("");
  getElement("filters").innerHTML = COLUMNS.map(column => `<th>${formatFilterControl(column)}</th>`).join("");
  COLUMNS.forEach(({key}, index) => getElement("headers").cells[index].onclick = event => {
    updateState({sort: readState().sort === key ? "-" + key : key, trigger: ""});
    if (event.detail) getElement("list").focus({preventScroll: true});  // So that Enter enlarges the figure.
  });
  getElement("filters").oninput = ({target}) => {
    const isContinuedTyping = target.tagName === "INPUT" && Boolean(readState()[target.name]);
    updateState({[target.name]: target.value}, isContinuedTyping);
  };
  getElement("rows").onclick = ({target}) => updateState({trigger: target.closest("tr")?.dataset.id});
  getElement("clear").onclick = () => updateState(Object.fromEntries(COLUMNS.map(({key}) => [key, ""])));
}

const formatSwatch = label => `<i class="swatch" style="background: ${run.colors[label]}"></i>`;

function formatCell(row, {key, digits}) {
  const value = row[key] ?? "";
  if (value === "") return "<td></td>";
  if (key === "p_value" && value < 0.001) return `<td class="numeric">&lt;0.001</td>`;
  if (digits) return `<td class="numeric">${value.toFixed(digits)}</td>`;
  const text = escapeHtml(value);
  return `<td class="${key === "review_reason" ? "warning" : ""}" title="${text}">` +
    `${key === "label" ? formatSwatch(value) : ""}${text}</td>`;
}

// Render the page that contains the selected row.
function renderTable(state, rows, selectedRow) {
  const firstIndex = Math.floor(Math.max(rows.indexOf(selectedRow), 0) / PAGE_SIZE) * PAGE_SIZE;
  const pageRows = rows.slice(firstIndex, firstIndex + PAGE_SIZE);
  getElement("rows").innerHTML = pageRows.map(row => {
    const cells = COLUMNS.map(column => formatCell(row, column)).join("");
    return `<tr data-id="${escapeHtml(row.id)}" class="${row === selectedRow ? "selected" : ""}">${cells}</tr>`;
  }).join("");
  COLUMNS.forEach(({key}, index) => {
    getElement("headers").cells[index].ariaSort = {[key]: "ascending", ["-" + key]: "descending"}[state.sort] ?? null;
    const control = getElement("filters").cells[index].firstChild;
    if (control.value !== (state[key] ?? "")) control.value = state[key] ?? "";
  });
  getElement("no-rows").hidden = rows.length > 0;
  getElement("no-rows").textContent = getEmptyMessage();
  const range = rows.length > PAGE_SIZE ? `, showing ${firstIndex + 1} to ${firstIndex + pageRows.length}` : "";
  getElement("count").textContent = `${rows.length} of ${run.rows.length} rows${range}`;
  getElement("clear").disabled = !getActiveFilters(state).length;
  for (const [id, offset] of [["previous-page", -PAGE_SIZE], ["next-page", PAGE_SIZE]]) {
    const targetRow = rows[firstIndex + offset];
    getElement(id).hidden = rows.length <= PAGE_SIZE;
    getElement(id).disabled = !targetRow;
    getElement(id).onclick = () => updateState({trigger: targetRow.id});
  }
  const list = getElement("list"), selectedElement = list.querySelector(".selected");
  if (selectedElement) scrollWithinPanel(list, selectedElement, list.querySelector("thead").offsetHeight);
}

const getEmptyMessage = () => (run.rows.length ? "No trigger matches these filters." : "The run has no triggers.");

// Scroll `element` into view within `panel`, without scrolling the page. A sticky header covers `headerHeightPx`.
function scrollWithinPanel(panel, element, headerHeightPx = 0) {
  const top = panel.getBoundingClientRect().top, bounds = element.getBoundingClientRect();
  const above = bounds.top - top - headerHeightPx, below = bounds.bottom - top - panel.clientHeight;
  if (above < 0) panel.scrollTop += above;
  else if (below > 0) panel.scrollTop += Math.min(below, above);
}

// One timeline per contiguous segment, with two strips per channel: each trigger's loudest tile before and after
// subtraction.

const LEFT_MARGIN_PX = 40, RIGHT_MARGIN_PX = 22;
const STRIP_HEIGHT_PX = 62, HEADER_HEIGHT_PX = 20, TITLE_HEIGHT_PX = 15, AXIS_HEIGHT_PX = 34;
const BAND_HZ = [10, 2500];
const MAX_CLICK_DISTANCE_PX = 14, MIN_DRAG_DISTANCE_PX = 6;
const MIN_TICK_SPACING_PX = 70;

const frequencyToY = frequencyHz =>
  STRIP_HEIGHT_PX * (1 - Math.log(Math.max(frequencyHz, BAND_HZ[0]) / BAND_HZ[0]) / Math.log(BAND_HZ[1] / BAND_HZ[0]));
const snrToRadius = snr => 2.5 + 3 * Math.log10(Math.min(Math.max(snr / 5, 1), 100));

// A range in the GPS filter also sets the zoom.
function getVisibleInterval(segment, state) {
  const [low, high] = (state.gps ?? "").split("..").map(Number);
  return high > low
    ? [Math.max(low, segment.start_gps), Math.min(high, segment.end_gps)]
    : [segment.start_gps, segment.end_gps];
}

function formatTimeAxis(segment, [start, end], gpsToX, width, top) {
  const [unitSeconds, unitName] =
    end - start > 3 * 3600 ? [3600, "Hours"] : end - start > 600 ? [60, "Minutes"] : [1, "Seconds"];
  const minStep = (end - start) / unitSeconds * MIN_TICK_SPACING_PX / (width - LEFT_MARGIN_PX - RIGHT_MARGIN_PX);
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= minStep), origin = Math.floor(segment.start_gps);
  let svg = "";
  const firstIndex = Math.ceil((start - origin) / unitSeconds / step);
  for (let index = firstIndex; origin + index * step * unitSeconds <= end; index++) {
    const tickX = gpsToX(origin + index * step * unitSeconds);
    svg += `<path class="grid" d="M${tickX} ${top}v4"/>`;
    svg += `<text class="tick" x="${tickX}" y="${top + 15}" text-anchor="middle">`;
    svg += `${+(index * step).toPrecision(10)}</text>`;
  }
  return svg + `<text x="${width / 2}" y="${top + 29}" text-anchor="middle">${unitName} from GPS ${origin}</text>`;
}

function formatMarker(row, isAfter, gpsToX) {
  const [gps, frequencyHz, snr] = isAfter
    ? [row.leftover_gps, row.leftover_frequency, row.leftover_snr]
    : [row.gps, row.peak_frequency, row.peak_snr];
  const id = `data-id="${escapeHtml(row.id)}"`;
  if (snr === undefined) {
    return `<circle ${id} cx="${gpsToX(row.gps)}" cy="${STRIP_HEIGHT_PX / 2}" r="4" fill="#b3261e"/>`;
  }
  const geometry = `cx="${gpsToX(gps)}" cy="${frequencyToY(frequencyHz).toFixed(1)}" ` +
    `r="${snrToRadius(snr).toFixed(1)}"`;
  const isNoise = isAfter && row.p_value >= run.significance_level;
  return `<circle ${id} ${geometry} ${isNoise ? 'class="noise"' : `fill="${run.colors[row.label]}"`}/>`;
}

function formatStrip(channel, intervals, rows, isAfter, [start, end], gpsToX, width) {
  const overlapsView = (first, last) => first <= end && last >= start;
  const formatInterval = (className, first, last) =>
    `<rect class="${className}" x="${gpsToX(first)}" width="${Math.max(gpsToX(last) - gpsToX(first), 1)}" ` +
    `height="${STRIP_HEIGHT_PX}"/>`;
  const disturbances = run.disturbances.filter(disturbance =>
    disturbance.channel === channel && overlapsView(disturbance.start, disturbance.end));
  const signals = run.signals.filter(signal => overlapsView(signal.gps, signal.gps));
  // Smaller markers are drawn last, so that larger ones do not hide them.
  const loudestFirst = rows.toSorted((a, b) => (b.peak_snr ?? 0) - (a.peak_snr ?? 0));
  return [
    `<text x="${LEFT_MARGIN_PX}" y="-3">${escapeHtml(channel)}, ${isAfter ? "after" : "before"}</text>`,
    ...intervals.map(interval => formatInterval("data", ...interval)),
    ...disturbances.map(disturbance => formatInterval("disturbance", disturbance.start, disturbance.end)),
    ...[[30, "30 Hz"], [300, "300"]].map(([frequencyHz, text]) =>
      `<path class="grid" d="M${LEFT_MARGIN_PX} ${frequencyToY(frequencyHz)}H${width - RIGHT_MARGIN_PX}"/>` +
      `<text x="${LEFT_MARGIN_PX - 4}" y="${frequencyToY(frequencyHz) + 4}" text-anchor="end">${text}</text>`),
    ...signals.map(signal => `<path class="signal" d="M${gpsToX(signal.gps)} 0v${STRIP_HEIGHT_PX}"/>`),
    ...loudestFirst.map(row => formatMarker(row, isAfter, gpsToX)),
  ].join("");
}

function formatTimeline(segment, rows, state, width) {
  const times = getVisibleInterval(segment, state), [start, end] = times;
  const plotWidth = width - LEFT_MARGIN_PX - RIGHT_MARGIN_PX;
  const gpsToX = gps =>
    +(LEFT_MARGIN_PX + Math.min(Math.max((gps - start) / (end - start), 0), 1) * plotWidth).toFixed(2);
  const channels = Object.keys(segment.intervals_by_channel).sort()
    .filter(name => !state.channel || name === state.channel);
  const strips = channels.flatMap(name => [false, true].map(isAfter => formatStrip(
    name, segment.intervals_by_channel[name], rows.filter(row => row.channel === name), isAfter, times, gpsToX, width,
  )));
  const stripGroups = strips.map((strip, index) =>
    `<g transform="translate(0 ${TITLE_HEIGHT_PX + index * (TITLE_HEIGHT_PX + STRIP_HEIGHT_PX)})">${strip}</g>`);
  const bottom = strips.length * (TITLE_HEIGHT_PX + STRIP_HEIGHT_PX);
  const durationSeconds = +(segment.end_gps - segment.start_gps).toFixed(1);
  return `<section style="contain-intrinsic-height: ${HEADER_HEIGHT_PX + bottom + AXIS_HEIGHT_PX}px">
    <h3>${segment.utc ? segment.utc + " UTC" : "GPS " + segment.start_gps}, ${durationSeconds} s</h3>
    <svg width="${width}" height="${bottom + AXIS_HEIGHT_PX}" data-start="${start}" data-end="${end}">
    ${stripGroups.join("")}${formatTimeAxis(segment, times, gpsToX, width, bottom)}</svg></section>`;
}

let renderedCacheKey = "";

// While a filter is active, only the segments that contain a matching row are rendered.
function renderTimelines(state, rows, selectedRow) {
  const panel = getElement("timelines"), filters = getActiveFilters(state);
  const cacheKey = JSON.stringify([panel.clientWidth, filters.map(({key}) => [key, state[key]])]);
  if (cacheKey !== renderedCacheKey) {
    renderedCacheKey = cacheKey;
    const sections = run.segments.map(segment => {
      const segmentRows = rows.filter(row => row.gps >= segment.start_gps && row.gps < segment.end_gps);
      return segmentRows.length || !filters.length
        ? formatTimeline(segment, segmentRows, state, panel.clientWidth)
        : "";
    });
    panel.innerHTML = sections.join("") ||
      `<p class="message">${rows.length ? "These triggers are outside the data." : getEmptyMessage()}</p>`;
  }
  for (const marker of panel.querySelectorAll(".selected")) marker.classList.remove("selected");
  const markers = selectedRow ? [...panel.querySelectorAll(`[data-id="${CSS.escape(selectedRow.id)}"]`)] : [];
  for (const marker of markers) marker.classList.add("selected");
  if (markers.length) scrollWithinPanel(panel, markers[0].closest("section"));
  for (const marker of markers) scrollWithinPanel(panel, marker.parentNode, HEADER_HEIGHT_PX);
}

function findNearestMarker(svg, {clientX, clientY}) {
  const bounds = svg.getBoundingClientRect(), x = clientX - bounds.left, y = clientY - bounds.top;
  let nearest = null, minDistance = MAX_CLICK_DISTANCE_PX;
  svg.querySelectorAll("g").forEach((group, index) => {
    for (const marker of group.querySelectorAll("circle")) {
      const markerY = marker.cy.baseVal.value + TITLE_HEIGHT_PX + index * (TITLE_HEIGHT_PX + STRIP_HEIGHT_PX);
      const distance = Math.hypot(marker.cx.baseVal.value - x, markerY - y);
      if (distance < minDistance) [nearest, minDistance] = [marker, distance];
    }
  });
  return nearest;
}

function clientXToGps(svg, clientX) {
  const {left, width} = svg.getBoundingClientRect(), start = +svg.dataset.start, end = +svg.dataset.end;
  return start + (clientX - left - LEFT_MARGIN_PX) / (width - LEFT_MARGIN_PX - RIGHT_MARGIN_PX) * (end - start);
}

// A click selects the nearest trigger, and a drag zooms.
function initializeTimelines() {
  getElement("timelines").onpointerdown = downEvent => {
    const svg = downEvent.target.closest("svg");
    if (!svg || downEvent.button) return;
    const overlay = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    const left = svg.getBoundingClientRect().left;
    overlay.classList.add("zoom-selection");
    svg.setPointerCapture(downEvent.pointerId);
    svg.onpointermove = ({clientX}) =>
      overlay.setAttribute("d", `M${downEvent.clientX - left} 0H${clientX - left}v9999H${downEvent.clientX - left}`);
    svg.onlostpointercapture = () => overlay.remove();
    svg.onpointerup = upEvent => {
      const times = [downEvent, upEvent].map(({clientX}) => clientXToGps(svg, clientX)).sort((a, b) => a - b);
      const isDrag = Math.abs(upEvent.clientX - downEvent.clientX) > MIN_DRAG_DISTANCE_PX;
      const nearest = findNearestMarker(svg, upEvent);
      if (isDrag) updateState({gps: times.map(time => time.toFixed(2)).join("..")});
      else if (nearest) updateState({trigger: nearest.dataset.id});
    };
  };
  const legendEntries = Object.keys(run.colors).map(label => `<span>${formatSwatch(label)}${escapeHtml(label)}</span>`);
  getElement("legend").innerHTML = legendEntries.join("");
}

// Bands and signals on one time axis. Whatever the zoom, a plot gets a few points for each pixel.
"use strict";

const BAND_PIXELS = 3; // the narrowest that anything in a band is drawn
const GAP = 10; // periods without a value, which break a line

function firstFrom(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The least and greatest value in each column. Columns start at fixed times, so nothing shimmers.
function outline({ start, end, low, high, offset }, from, to, step, dt) {
  const [x, y] = [[], []];
  const stop = Math.min(firstFrom(start, to) + 1, start.length);
  let [column, previous] = [NaN, Infinity];
  const add = (time, least, most) => {
    if (column !== (column = Math.floor(time / step))) {
      x.push(time, time);
      y.push(least, most);
    }
    y[y.length - 2] = Math.min(y[y.length - 2], least);
    y[y.length - 1] = Math.max(y[y.length - 1], most);
  };
  for (let k = Math.max(firstFrom(end, from) - 1, 0); k < stop; k++) {
    if (Number.isNaN(low[k])) continue;
    if (start[k] - previous > Math.max(GAP * dt, 2 * step)) {
      x.push(NaN);
      y.push(NaN);
    }
    // A row of many samples fills its whole width, since a line through it would claim a shape.
    let time = Math.min(Math.max(start[k], from), end[k]);
    do add(time, low[k] + offset, high[k] + offset);
    while ((time += step) <= Math.min(end[k], to));
    previous = end[k];
  }
  // The line enters each column at the nearer end, or a falling edge would be drawn three times.
  for (let k = 0; k < y.length; k += Number.isNaN(y[k]) ? 1 : 2) {
    if (y[k - 1] > (y[k] + y[k + 1]) / 2) [y[k], y[k + 1]] = [y[k + 1], y[k]];
  }
  return { x, y };
}

// A column in which several things occur is shared between them, however brief one was.
function blocks(bands, from, to, step) {
  const data = { left: [], right: [], top: [], bottom: [], colour: [] };
  const [first, last] = [Math.floor(from / step), Math.floor(to / step)];
  bands.forEach(({ stripes }, row) => {
    const columns = Array.from({ length: last - first + 1 }, () => []);
    for (const { start, end, colour } of stripes) {
      for (let k = firstFrom(end, from); k < start.length && start[k] <= to; k++) {
        const begins = Math.min(Math.max(Math.round(start[k] / step), first), last - 1);
        const ends = Math.min(Math.max(Math.round(end[k] / step) - 1, begins, first + 1), last);
        for (let c = begins - first; c <= ends - first; c++) {
          if (columns[c].at(-1) !== colour) columns[c].push(colour);
        }
      }
    }
    const keys = columns.map(String);
    for (let c = 0, next = 1; c < columns.length; c = next++) {
      while (keys[next] === keys[c]) next++;
      columns[c].forEach((colour, k, all) => {
        data.left.push((first + c) * step);
        data.right.push((first + next) * step);
        data.top.push(row + 0.1 + (0.8 * k) / all.length);
        data.bottom.push(row + 0.1 + (0.8 * (k + 1)) / all.length);
        data.colour.push(colour);
      });
    }
  });
  return data;
}

function unpackTimeline({ span, dt, clocks, bands, panels, dated = false }) {
  const times = (each) => ({ start: unpack(each.start), end: unpack(each.end ?? each.start) });
  const [unpacked, values] = [clocks.map(times), (text) => unpack(text, Float32Array)];
  const line = (each) => ({ ...each, ...unpacked[each.clock], low: values(each.low), high: values(each.high ?? each.low) });
  return {
    span,
    dt,
    dated,
    bands: bands.map((band) => ({ ...band, stripes: band.stripes.map((each) => ({ ...each, ...times(each) })) })),
    panels: panels.map((panel) => ({ ...panel, lines: panel.lines.map(line) })),
  };
}

class Timeline {
  // `wholeLabel` names the button that zooms out. A live page holds still while `isZoomed`.
  constructor(root, wholeLabel) {
    Object.assign(this, { root, wholeLabel, views: [], layout: null, isDue: false });
    root.addEventListener("pointermove", (event) => this.point(event));
    root.addEventListener("pointerleave", () => this.point(null));
    addEventListener("resize", () => this.layout && this.drawSoon());
  }

  show(packed) {
    this.data = unpackTimeline(packed);
    const { bands, panels, dated } = this.data;
    const names = (lines) => lines.map((line) => [line.name, line.colour]);
    const layout = JSON.stringify([dated, bands.length, panels.map((each) => [each.title, names(each.lines)])]);
    if (layout !== this.layout) this.build();
    this.layout = layout;
    const stripes = new Map(bands.flatMap((band) => band.stripes).map((each) => [each.name, each]));
    this.legend.replaceChildren(...[...stripes.values()].map(swatch));
    this.zoom(...this.data.span);
    this.draw();
  }

  zoom(from, to) {
    const [first, last] = this.data.span;
    const width = Math.min(Math.max(to - from, 4 * this.data.dt), last - first);
    const start = Math.max(Math.min((from + to - width) / 2, last - width), first);
    this.range = { start, end: start + width };
    this.drawSoon();
  }

  get isZoomed() {
    const [first, last] = this.data?.span ?? [];
    return this.layout !== null && this.range.end - this.range.start < 0.999 * (last - first);
  }

  build() {
    for (const view of this.views) view.then((each) => each.remove());
    const { bands, panels } = this.data;
    this.legend = element("figcaption");
    this.cursor = Object.assign(element("div", "cursor"), { hidden: true });
    const overview = element("figure", "overview", this.controls(), this.legend);
    this.root.replaceChildren(overview, this.cursor);
    [this.views, this.ranges] = [[], []];
    this.bandSource = this.addBands(overview, bands);
    this.curves = panels.map((panel) => this.addPanel(panel));
  }

  controls() {
    const move = (shift, scale) => () => {
      const { start, end } = this.range;
      const middle = (start + end) / 2 + shift * (end - start);
      this.zoom(middle - (scale * (end - start)) / 2, middle + (scale * (end - start)) / 2);
    };
    const button = (text, title, onclick) => Object.assign(element("button", "", text), { title, onclick });
    this.hint = element("small");
    return element(
      "div",
      "controls",
      button(this.wholeLabel, "Show everything", () => this.zoom(...this.data.span)),
      button("+", "Zoom in", move(0, 1 / 3)),
      button("−", "Zoom out", move(0, 3)),
      button("←", "Earlier", move(-0.5, 1)),
      button("→", "Later", move(0.5, 1)),
      this.hint,
    );
  }

  addPlot(parent, options, draw) {
    // Each plot is a document of its own, and documents cannot share a range.
    const range = new Bokeh.Range1d({ start: this.data.span[0], end: this.data.span[1] });
    range.change.connect(() => {
      if (range.start !== this.range.start || range.end !== this.range.end) this.zoom(range.start, range.end);
    });
    this.ranges.push(range);
    const { plot, show } = plotIn(parent, { x_range: range, ...options });
    plot.xaxes[0].formatter = new Bokeh.BasicTickFormatter({ use_scientific: false });
    if (this.data.dated) plot.xaxes[0].formatter.doFormat = (ticks) => ticks.map((tick) => this.moment(tick, 8));
    // On a touch screen, a drag must scroll the page.
    if (!matchMedia("(pointer: coarse)").matches) {
      const drag = new Bokeh.BoxZoomTool({ dimensions: "width" });
      const wheel = new Bokeh.WheelZoomTool({ dimensions: "width", modifiers: { ctrl: true }, maintain_focus: false });
      plot.add_tools(drag, wheel);
      plot.toolbar.setv({ active_drag: drag, active_scroll: wheel });
    }
    const drawn = draw(plot);
    this.views.push(show());
    return drawn;
  }

  addBands(parent, bands) {
    const y_range = new Bokeh.Range1d({ start: bands.length, end: 0 });
    return this.addPlot(parent, { height: 30 + 22 * bands.length, y_range }, (plot) => {
      const source = new Bokeh.ColumnDataSource({ data: blocks([], 0, 0, 1) });
      const [left, right, top, bottom, fill_color] = Object.keys(source.data).map((field) => ({ field }));
      plot.quad({ left, right, top, bottom, fill_color, line_color: null, source });
      plot.yaxes[0].ticker = new Bokeh.FixedTicker({ ticks: bands.map((_, row) => row + 0.5) });
      plot.yaxes[0].major_label_overrides = new Map(bands.map((band, row) => [row + 0.5, band.title]));
      plot.ygrid.visible = false;
      return source;
    });
  }

  addPanel({ title, lines, share }) {
    const caption = element("figcaption", "", element("b", "", title));
    const figure = this.root.appendChild(element("figure", "", caption));
    const y_range = share ? new Bokeh.Range1d({ start: -0.05, end: 1.05 }) : new Bokeh.DataRange1d();
    return this.addPlot(figure, { height: 110, y_range }, (plot) => {
      plot.xaxes[0].visible = false;
      return lines.map((line) => {
        const line_width = line.wide ? 3 : share ? 1.5 : 1;
        const source = addLine(plot, { line_color: line.colour, line_width, line_cap: "square" });
        const value = element("span", "quiet");
        caption.append(element("span", "", lines.length > 1 ? swatch(line) : "", " ", value));
        return { source, value };
      });
    });
  }

  drawSoon() {
    if (!this.isDue) requestAnimationFrame(() => this.isDue && this.draw());
    this.isDue = true;
  }

  draw() {
    this.isDue = false;
    this.root.classList.toggle("is-zoomed", this.isZoomed);
    const { start, end } = this.range;
    for (const range of this.ranges) range.setv({ start, end });
    const pixel = (end - start) / Math.max(this.root.clientWidth - 80, 100);
    this.bandSource.data = blocks(this.data.bands, start, end, BAND_PIXELS * pixel);
    this.eachCurve((line, { source }) => (source.data = outline(line, start, end, 2 * pixel, this.data.dt)));
    this.point(this.pointer);
  }

  // Writes the values under the pointer into the captions.
  async point(event) {
    this.pointer = event;
    if (!this.layout) return;
    const [view, box] = [await this.views[0], this.root.getBoundingClientRect()];
    const time = event ? view.frame.x_scale.invert(event.clientX - box.left) : NaN;
    const isInside = time >= this.range.start && time <= this.range.end;
    this.cursor.hidden = !isInside;
    if (isInside) this.cursor.style.left = `${event.clientX - box.left}px`;
    this.hint.textContent = isInside ? `At ${this.moment(time, 12)}` : "Drag across a plot to zoom.";
    const { dt } = this.data;
    this.eachCurve(({ start, end, low, high, offset }, { value }) => {
      const k = firstFrom(end, time - dt / 2);
      const isThere = isInside && start[k] <= time + dt && !Number.isNaN(low[k]);
      const ends = isThere ? [low[k], high[k]].map((each) => +(+(each + offset).toFixed(6)).toPrecision(4)) : [];
      value.textContent = [...new Set(ends)].join(" to ");
    });
  }

  moment(time, characters) {
    if (!this.data.dated) return `${time.toFixed(this.data.dt < 0.01 ? 3 : 2)} s`;
    return new Date(1000 * time).toISOString().slice(11, 11 + characters);
  }

  eachCurve(visit) {
    this.data.panels.forEach(({ lines }, p) => lines.forEach((line, k) => visit(line, this.curves[p][k])));
  }
}

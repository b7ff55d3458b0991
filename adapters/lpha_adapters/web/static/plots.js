// Bokeh draws numbers alone. It would typeset a name such as $$x$$, so names go in captions, as text.
"use strict";

function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function swatch({ name, colour }) {
  const square = element("i");
  square.style.background = colour;
  return element("span", "named", square, name);
}

function unpack(base64, Type = Float64Array) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  return new Type(bytes.buffer);
}

function plotIn(parent, options) {
  const plot = Bokeh.Plotting.figure({
    sizing_mode: "stretch_width",
    tools: [],
    toolbar_location: null,
    min_border_left: 66,
    min_border_right: 14,
    min_border_top: 6,
    outline_line_color: "#dde1e6",
    lod_threshold: null,
    ...options,
  });
  for (const axis of [...plot.xaxes, ...plot.yaxes]) {
    axis.setv({ axis_line_color: null, minor_tick_line_color: null, major_tick_line_color: null });
    axis.setv({ major_label_text_color: "#59636e", major_tick_out: 0, axis_label_text_font_style: "normal" });
    axis.ticker.desired_num_ticks = plot.yaxes.includes(axis) || innerWidth < 720 ? 3 : 8;
  }
  const holder = parent.appendChild(element("div"));
  holder.style.height = `${options.height}px`;
  return { plot, show: () => Bokeh.Plotting.show(plot, holder) };
}

function addLine(plot, style, data = { x: [], y: [] }) {
  const source = new Bokeh.ColumnDataSource({ data });
  plot.line({ x: { field: "x" }, y: { field: "y" }, source, ...style });
  return source;
}

// Curves of one colour are modes of one condition, and differ in their dashes.
function drawChart(figure, { title, label, x, lines }) {
  const caption = figure.appendChild(element("figcaption", "", element("b", "", title)));
  const { plot, show } = plotIn(figure, { height: 180, x_axis_label: label });
  plot.xaxes[0].ticker.desired_num_ticks = 5;
  lines.forEach(({ name, colour, y }, k) => {
    const earlier = lines.slice(0, k).filter((each) => each.colour === colour).length;
    const line_dash = ["solid", "dashed", "dotted"][earlier % 3];
    addLine(plot, { line_color: colour, line_width: 2, line_dash }, { x: unpack(x), y: unpack(y) });
    const sample = element("i", "stroke");
    sample.style.borderTop = `3px ${line_dash} ${colour}`;
    caption.append(element("span", "named", sample, name));
  });
  show();
}

// Building blocks. Text reaches the page only as text nodes and attribute values, never as markup.

const PAGE_ROWS = 20;
const byId = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  for (const child of present(children)) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => furnish(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const fill = (id, ...children) => byId(id).replaceChildren(...present(children));
const link = (text, onclick) => html("button", { class: "link", type: "button", onclick }, text);
const notice = (kind, ...children) => html("div", { class: `notice ${kind}` }, children);
const joined = (nodes) => nodes.map((node, i) => [i > 0 && ", ", node]);
const facts = (pairs) =>
  html(
    "dl",
    {},
    pairs.filter(Boolean).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );

const wholeNumbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const whole = (value) => (Number.isFinite(value) ? wholeNumbers.format(value) : "–");
const fixed = (value, digits) => (Number.isFinite(value) ? value.toFixed(digits) : "–");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const locus = (contig, start, end) => `${contig}:${whole(start)}-${whole(end)}`;
const contigName = (contig) => (/^(\d+|[XY])$/.test(contig) ? `chromosome ${contig}` : contig);
const words = (code) => code.replaceAll("_", " ").replaceAll(";", ", ");
// Rounded down, so that a quality or a share never seems to reach a threshold that it misses.
const floored = (value, digits) => fixed(Math.floor(value * 10 ** digits + 1e-6) / 10 ** digits, digits);
const phred = (value) => (value < 100 ? floored(value, 1) : whole(value));

const percent = (share, round = fixed) => (share > 0 && share < 0.001 ? "<0.1%" : `${round(100 * share, 1)}%`);
const callable = (share) => percent(share, floored);

function bases(length) {
  if (length < 1000) return `${length} bp`;
  return length < 1e6 ? `${(length / 1e3).toFixed(1)} kb` : `${(length / 1e6).toFixed(1)} Mb`;
}

const shortList = (names, most) =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${whole(names.length - most)} more` : "");

function download(name, type, ...parts) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  html("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

const byText = new Intl.Collator("en", { numeric: true }).compare;

/** A table of numbered rows, a page at a time. A column has a `title`, a `cell`, and a `key` if it sorts. */
class Table {
  constructor(id, { columns, noun, open, sortBy, descending = false }) {
    Object.assign(this, { columns, noun, open, descending, rows: [], first: 0 });
    this.sorted = columns.find((column) => column.title === sortBy);
    this.heads = columns.map((column) => {
      const title = column.key ? html("button", { onclick: () => this.sortOn(column) }, column.title) : column.title;
      return html("th", { scope: "col", class: column.kind ?? "", title: column.help ?? "" }, title);
    });
    this.body = html("tbody");
    this.status = html("span", { class: "quiet", role: "status" });
    this.back = html("button", { onclick: () => this.turnTo(this.first - PAGE_ROWS) }, "Previous");
    this.forth = html("button", { onclick: () => this.turnTo(this.first + PAGE_ROWS) }, "Next");
    fill(
      id,
      html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, this.heads)), this.body)),
      html("div", { class: "pager" }, this.status, this.back, this.forth),
    );
  }

  sortOn(column) {
    this.descending = column === this.sorted ? !this.descending : column.kind === "number";
    this.sorted = column;
    this.show(this.rows);
  }

  show(rows) {
    const { sorted } = this,
      sign = this.descending ? -1 : 1;
    const order = (a, b) => (typeof a === "string" ? byText(a, b) : (a || 0) - (b || 0));
    this.rows = sorted ? rows.toSorted((a, b) => sign * order(sorted.key(a), sorted.key(b))) : rows;
    this.heads.forEach((head, i) => {
      head.ariaSort = this.columns[i] === sorted ? (this.descending ? "descending" : "ascending") : null;
    });
    this.turnTo(0);
  }

  turnTo(place) {
    this.first = place - (place % PAGE_ROWS);
    const shown = this.rows.slice(this.first, this.first + PAGE_ROWS),
      last = this.first + shown.length;
    this.body.replaceChildren(...shown.map((row) => this.line(row)));
    const extent = this.rows.length > PAGE_ROWS ? `${whole(this.first + 1)} to ${whole(last)} of ` : "";
    this.status.textContent = extent + counted(this.rows.length, this.noun);
    this.back.hidden = this.forth.hidden = !extent;
    this.back.disabled = this.first === 0;
    this.forth.disabled = last === this.rows.length;
  }

  /** The first cell of a row that opens is a button, for the keyboard. Its click reaches the row. */
  line(row) {
    const cells = this.columns.map((column, i) => {
      const content = column.cell(row);
      return html(
        "td",
        { class: column.kind ?? "" },
        this.open && i === 0 ? html("button", { class: "link" }, content) : content,
      );
    });
    return html("tr", this.open ? { class: "opens", onclick: () => this.open(row) } : {}, cells);
  }
}
